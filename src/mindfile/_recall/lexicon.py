"""Word lists. A change to those that `terms` uses needs a new `index.VERSION`."""

from __future__ import annotations


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STOP = _words("""
    i me my mine myself we us our ours ourselves im ive you your yours yourself yourselves u ur
    a about above after again against all also am an and any anything are as at be because been
    before being below between both but by can cannot could did do does doing done down during each
    either else ever few for from further had has have having he her here hers herself him himself
    his how if in into is it its itself just many may might more most much must no nor not of off on
    once only or other out over own same shall she should so some something such than that the their
    theirs them themselves then there these they this those through to too under until up upon very
    was were what when where whether which while who whom whose why will with would yet
    dont didnt doesnt cant isnt thats whats really
    и в во не что он на я с со как а то все она так его но да ты к у же вы за бы по ее мне было вот
    от меня о из ему ли или мы где кто когда это для мой моя какой какая какие
    el la los las un una que de del y en es por para der das und ist ein eine ich le les et est une
    je du है हैं का की के में को से और क्या
""")
#: Stop words that are names when they have a capital.
ALSO_NAMES = _words("may will")

#: What questions are built from in scripts that have no spaces.
UNSPACED_STOP = _words("""
    什么时候 为什么 什么 什麼 怎么 哪里 哪儿 我们 你们 请问 吗 嗎 呢 吧 的 了 是 我 你 在
    ですか ますか でした ました です ます いつ どこ なん
    언제 어디 무엇 뭐 입니까 인가요 อะไร ที่ไหน เมื่อไหร่ เมื่อไร ไหม ครับ ค่ะ ฉัน
""")

#: How a question is put, rather than what it is about.
FRAMING = _words("""
    mention remember recall remind tell say talk discuss know ask describe happen kind type sort
    thing likely please according conversation chat earlier previously recently
""")

SMALL_TALK = _words("""
    ok okay k kk thanks thank thx ty cheers hi hello hey hiya yo bye goodbye yes yeah yep yup nope
    nah sure great good nice cool fine awesome perfect wonderful lovely excellent amazing brilliant
    alright right well wow oh ah hm hmm um lol haha hahaha hehe omg sorry welcome morning afternoon
    evening night day weekend today tomorrow now later soon see sound get go make sense appreciate
    lot help helpful worry problem never mind take care agree exactly indeed true interesting hope
    continue ahead wait moment second minute sec let think guess maybe understand understood noted
    work look like love glad happy hear meet try still enough gotcha totally absolutely definitely
    course anyway fair idea job one back bit keep way stuff pretty fun funny cheer need want
    best check long time feel forget mean expect wrong quick late reply hilarious short shorter
    longer bad tired busy ready start stop done fast slow clear real kidding joke please pls
    谢谢 好的 你好 再见 ありがとう こんにちは はい 감사합니다 안녕하세요 네 ขอบคุณ สวัสดี
    спасибо привет пока хорошо ладно gracias hola vale danke hallo merci bonjour salut
""")

MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
TIME_WORDS = (_words(f"{MONTHS} {WEEKDAYS}") - {"may"}) | _words("""
    yesterday today tonight tomorrow ago last next recently week weeks weekend weekends month months
    year years days since summer winter spring autumn tues thurs fri
""")
NUMBERS = _words("one two three four five six seven eight nine ten twelve twice second third")
#: Signs that a statement takes the place of an earlier one.
CORRECTIONS = _words("""
    actually correction instead now anymore longer moved changed switched replaced updated update
    rescheduled postponed cancelled canceled meant
""")

#: Forms that a stemmer cannot reach, each after its base.
IRREGULAR = {
    form: group.split("/")[0]
    for group in _words("""
        become/became begin/began/begun bite/bitten blow/blew/blown break/broke/broken bring/brought
        build/built burn/burnt buy/bought catch/caught choose/chose/chosen come/came deal/dealt
        dig/dug draw/drew/drawn dream/dreamt drink/drank/drunk drive/drove/driven eat/ate/eaten
        fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown/flies
        forget/forgot/forgotten freeze/froze/frozen get/got/gotten give/gave/given go/went/gone/goes
        grow/grew/grown hang/hung hear/heard hide/hid/hidden hold/held keep/kept know/knew/known
        lead/led learn/learnt leave/left lend/lent lose/lost make/made mean/meant meet/met pay/paid
        ride/rode/ridden run/ran say/said see/saw/seen seek/sought sell/sold send/sent shoot/shot
        show/shown sing/sang/sung sit/sat sleep/slept speak/spoke/spoken spend/spent stand/stood
        steal/stole/stolen swim/swam/swum take/took/taken teach/taught tell/told think/thought
        throw/threw/thrown wake/woke/woken wear/wore/worn win/won write/wrote/written die/died/dying
        child/children person/people man/men woman/women foot/feet tooth/teeth mouse/mice wife/wives
        life/lives knife/knives shelf/shelves color/colour/colours favorite/favourite/fav/fave
        center/centre theater/theatre neighbor/neighbour/neighbours
    """)
    for form in group.split("/")[1:]
    if form != "lives"
}

#: Everyday words that stand in for one another.
SYNONYMS = _words("""
    mother/mom/mum/mommy/mama father/dad/daddy/papa grandmother/grandma/granny
    grandfather/grandpa child/kid brother/bro sister/sis family/fam spouse/husband/wife/partner
    friend/buddy/pal colleague/coworker boss/manager dog/puppy/pup cat/kitten/kitty
    buy/purchase job/work/career company/business/firm shop/store home/house/apartment
    car/vehicle bike/bicycle/cycling movie/film photo/picture/pic/photograph song/tune/track
    book/novel trip/travel/visit/vacation/holiday start/begin finish/complete big/large
    doctor/physician sick/ill/illness injury/injure/hurt exercise/workout/gym food/meal/dish
    university/college class/course/lesson phone/mobile email/mail cost/price salary/pay/wage
    recommend/suggest advice/tip receive/get attend/go/join like/enjoy/love favorite/prefer
    fix/repair/mend problem/issue/trouble meeting/appointment competition/contest
    gift/present marry/marriage/wedding birthday/bday/born name/call create/make tv/television
    allergy/allergic afraid/scared/fear goal/aim/dream
    die/death live/move/reside
""")

#: A word for a kind of thing, then its commonest members: one asks about the first, and says
#: the others.
KINDS = _words("""
    pet/dog/cat/puppy/kitten/hamster/rabbit/parrot/fish
    animal/pet/dog/cat/bird/horse family/mom/dad/mother/father/sister/brother/kid/wife/husband
    child/son/daughter/baby parent/mom/dad/mother/father sibling/brother/sister
    relative/aunt/uncle/cousin/grandma/grandpa
    sport/football/soccer/basketball/tennis/baseball/golf/swimming/hockey/volleyball
    exercise/run/yoga/swim/walk/hike instrument/guitar/piano/violin/drums/flute/cello
    music/song/band/album/concert art/painting/drawing/sculpture book/read/author
    food/eat/cook/dinner/lunch/breakfast/recipe drink/coffee/tea/beer/wine/juice
    dessert/cake/pie/cookie/chocolate fruit/apple/banana/orange/berry/mango
    color/red/blue/green/yellow/black/white/purple/pink language/english/spanish/french/german
    health/doctor/sick/hospital/pain clothes/shirt/dress/jacket/shoes education/school/degree/study
""")

"""Languages other than English: which one a message is in, and which of its words say nothing.

Only queries are read with these lists, so a change here needs no new index. A language that is
missing is still searched: its commonest words then count for little because they are common in
the store.
"""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from .._text.patterns import pattern
from . import lexicon
from .terms import fold

#: By Snowball's name for the language: grammar and the verbs of asking, then small talk, then the
#: pronouns that point back at something said before.
_WORDS = {
    "german": """der die das den dem des ein eine einen einem einer eines und oder aber ist sind
        war waren bin bist sein hat habe haben hast hatte hatten wird werden wurde wurden kann
        kannst können soll sollte muss ich du wir mir mich dir dich uns mein meine meinen meinem
        meiner dein deine unser unsere wo was wer wen wem wie wann warum wieso welche welcher
        welches welchen welchem wohin woher worüber viel viele nicht kein keine mit von vom zu zum
        zur für auf aus bei beim nach über unter um im am an in als auch noch schon nur denn doch
        mal dass ob wenn sich man es gibt da hier dort so sehr etwas gesprochen gesagt
        | ja nein danke dank vielen bitte hallo tschüss gut guten super klar genau alles gerne
        morgen abend tag nacht mach machen weiter passt geht verstanden prima bis später
        | er sie ihn ihm ihr ihre ihren seine seinen dazu davon dafür""",
    "spanish": """el la los las un una unos unas lo de del al a y o pero que en es son era fue
        fueron ser está están estaba hay ha han he tiene tengo tienen por para con sin sobre entre
        desde hasta se me te nos mi mis tu tus yo qué quién quiénes cuál cuáles cuándo dónde cómo
        cuánto cuánta cuántos cuántas no más muy ya también este esta estos estas puedo puedes
        puede algo hablamos dije dime
        | sí gracias muchas hola vale adiós bueno buenos buenas bien días tardes noches claro favor
        perfecto genial acuerdo hazlo adelante tal estás luego
        | él ella ellos ellas su sus le les eso ese esa""",
    "french": """le la les l un une des du de d au aux et ou mais que qu qui quoi est sont était
        été être suis a ai as ont avons avez avait je j tu nous vous on me m te t se s mon ma mes
        ton ta tes notre votre ce c cet cette ces où quand comment combien pourquoi quel quelle
        quels quelles ne n pas plus très à dans sur sous pour par avec sans chez en y il peux peut
        parlé dit
        | oui non merci beaucoup bonjour bonsoir salut accord bien bon bonne parfait super revoir
        va vas plaît journée nuit ça
        | elle ils elles lui leur leurs son sa ses cela""",
    "italian": """il lo la i gli le l un uno una di del dello della dei delle a al alla ai da dal
        dalla in nel nella con su sul sulla per tra e ed o ma che è sono era ho hai ha abbiamo
        hanno io tu noi mi ti ci si mio mia miei mie chi cosa dove quando come perché quale quali
        qual quanto quanti quante non più molto questo questa puoi può parlato detto
        | sì no grazie mille ciao buongiorno buonasera bene va perfetto certo prego favore fai pure
        stai
        | lui lei loro suo sua suoi sue quello quella""",
    "portuguese": """o a os as um uma de do da dos das em no na nos nas ao à e ou mas que é são
        era foi foram ser está estão tem tenho há por pelo pela para pra com sem sobre se me te eu
        você nós meu minha meus minhas quem qual quais quando onde como quanto quantos quantas
        porque não mais muito já este esta pode posso fazer faz falamos disse
        | sim obrigado obrigada olá oi tchau bom boa bem dia tarde noite tudo certo claro favor
        valeu beleza perfeito ótimo tá
        | ele ela eles elas dele dela seu sua isso esse essa""",
    "dutch": """de het een en of maar dat die dit deze is zijn was waren ben heb hebt heeft hebben
        had wordt werd kan kun ik je jij we wij mij me mijn jouw ons onze wat wie waar wanneer hoe
        hoeveel waarom welk welke niet geen van voor met op aan in bij naar uit over om te er ook
        nog al
        | ja nee dank bedankt hallo hoi doei goed prima graag goedemorgen doe gaat wel
        | hij zij ze hem haar hun""",
    "swedish": """en ett och eller men att som är var har hade kan ska jag du vi mig min mitt mina
        din vår vad vem när hur varför vilken vilket vilka många inte i på av för med till från om
        det den de
        | ja nej tack hej bra okej visst mycket | han hon honom henne hans hennes deras""",
    "danish": """en et og eller men at som er var har havde kan skal jeg du vi mig min mit mine din
        hvad hvem hvor hvornår hvordan hvorfor hvilken mange ikke i på af for med til fra om det den
        de
        | ja nej tak hej godt fint | han hun ham hende hans hendes deres""",
    "norwegian": """en et ei og eller men at å som er var har hadde kan skal jeg du vi meg min mitt
        mine din hva hvem hvor når hvordan hvorfor hvilken mange ikke i på av for med til fra om det
        den de
        | ja nei takk hei bra fint greit | han hun ham henne hans hennes deres""",
    "finnish": """ja tai mutta että on ovat oli olen ei en minä sinä me minun sinun meidän mikä
        mitä kuka missä mistä mihin milloin miten kuinka miksi monta tämä se kun jos myös
        | kyllä joo kiitos hei moi hyvä selvä huomenta | hän hänen he heidän sen""",
    "polish": """i a lub ale że to jest są był była było być mam ma ja ty my mi mnie mój moja moje
        co kto gdzie kiedy jak ile dlaczego czy jaki jaka jakie który która które nie w we z ze na
        do od o po za dla przez się ten ta
        | tak dzięki dziękuję cześć dobrze dobra dzień dobry proszę jasne
        | on ona oni jego jej ich""",
    "czech": """a i nebo ale že to je jsou jsem byl byla bylo mám má já ty my mi mě můj moje co kdo
        kde kdy jak kolik proč jaký jaká jaké který která v ve z s na do od o po za pro se si ten
        | ano ne díky děkuji ahoj dobře dobrý den prosím jasně | on ona oni jeho její jejich""",
    "romanian": """un o unui unei și sau dar că să este e sunt era fost a au am are eu tu noi meu
        mea ce cine unde când cum cât câte câți care nu mai de la în din pe cu pentru prin despre
        al ale se s cel cea acest această
        | da mulțumesc mersi salut bună bine ziua sigur rog | el ea ei ele lui lor""",
    "hungarian": """a az egy és vagy de hogy van volt vannak én te mi mit ki hol mikor hogyan hány
        mennyi miért melyik milyen nem is meg ez
        | igen köszönöm köszi szia jó rendben persze | ő ők neki""",
    "turkish": """bir ve veya ama ile için gibi kadar da de ki mi mı mu mü ben sen biz benim senin
        bizim bana beni ne neyi nedir neydi neden niçin nasıl nerede nereye nereden kim kimdir
        kimdi kimin hangi hangisi hangisidir kaç zaman var yok değil bu şu en çok daha olan olarak
        oldu olduğu idi nin nın nun nün in ın un ün ye ya yi yı te ta den dan tarafından
        | evet hayır tamam teşekkürler teşekkür ederim merhaba selam günaydın iyi peki lütfen sağol
        nasılsın olur
        | o onun ona onu onlar""",
    "indonesian": """yang dan atau tapi di ke dari untuk dengan pada adalah ada ini saya aku kamu
        kami kita apa siapa mana kapan bagaimana berapa mengapa kenapa apakah tidak bukan sudah akan
        bisa juga
        | ya iya terima kasih makasih halo baik oke selamat pagi tolong | dia mereka itu""",
    "vietnamese": """là và hoặc nhưng của có được đã đang sẽ bị cho với trong ở tại từ đến về các
        những một này tôi bạn mình gì nào ai đâu khi bao nhiêu sao như thế không thì mà để vào
        | vâng dạ cảm ơn chào xin tốt rồi nhé ạ | nó họ ấy đó""",
    "russian": """и в во не что я с со как а то все так но ты к у же вы за бы по мне было был была
        были быть есть вот от меня о об из ли или мы нас нам где кто когда это этот эта для мой моя
        мои мое наш наша какой какая какие какое каком какого какую каких сколько почему зачем куда
        откуда чем чего кого кому на до при про уже еще тоже можно можешь надо нужно который
        говорили обсуждали напомни скажи
        | да нет спасибо привет пока хорошо ладно ок понял поняла понятно отлично давай пожалуйста
        доброе добрый утро день вечер дела большое ага конечно делай
        | он она они оно его ее их ему ей им него нее ней нем там""",
    "ukrainian": """і й та в у не що я з із як а але ти ви ми це цей ця для мій моя де хто коли
        який яка які скільки чому на до від про був була було є чи
        | так ні дякую привіт добре гаразд будь ласка | він вона вони його її їх""",
    "greek": """ο η το οι τα του της των τον την ένα ένας μια και ή αλλά ότι να θα είναι ήταν έχει
        έχω εγώ μου σου μας τι ποιος ποια ποιο ποιες ποιοι πού πότε πώς πόσο πόσα πόσοι πόσες γιατί
        δεν σε στο στη στην στον στα με για από που
        | ναι όχι ευχαριστώ γεια καλημέρα εντάξει καλά ωραία παρακαλώ | αυτός αυτή αυτό αυτοί""",
    "arabic": """في من إلى الى على عن مع أن ان إن أو او و ثم لا لم لن ما ماذا متى أين اين كيف كم
        لماذا هل أي اي الذي التي الذين هذا هذه كان كانت يكون تم قد هو هي أنا انا أنت نحن لي عند كل
        بين بعد قبل
        | نعم شكرا شكراً جزيلا مرحبا أهلا حسنا حسناً تمام طيب السلام عليكم صباح مساء الخير حالك
        | هم له لها ذلك تلك""",
    "persian": """و در به از که را با برای این است هست بود شد من تو ما چه چی کی کجا کجاست چرا چند
        چطور کدام آیا یک می
        | بله نه ممنون مرسی سلام باشه خوب | او آن آنها""",
    "hebrew": """של את על עם אל זה זאת אני אתה אנחנו שלי לי מה מי איפה מתי איך כמה למה איזה האם לא
        יש היה גם או
        | כן תודה רבה שלום היי בסדר טוב בוקר | הוא היא הם שלו שלה""",
    "hindi": """है हैं था थी थे हो होता होती हुआ हुई हुए का की के में को से पर ने और या कि यह ये एक
        क्या कौन कब कहाँ कहां कैसे क्यों कितना कितने कितनी किस किसने किसे किसके सा सी मैं मेरा मेरी
        मेरे मुझे हम आप तुम नहीं भी लिए किया गया गई जाता द्वारा
        | हाँ हां जी धन्यवाद शुक्रिया नमस्ते ठीक अच्छा
        | वह वे उस उसका उसकी उसके उसे उनका उनकी उनके""",
}
#: The same three lists for scripts without spaces, where a phrase is found inside a longer run.
_PHRASES = """什么时候 为什么 什么 什麼 怎么样 怎么 哪里 哪儿 哪个 哪些 哪 谁 多少 我们 你们 请问
    吗 嗎 呢 吧 的 了 是 我 你 在 聊
    ですか ますか でした ました です ます いつ どこ なん 何を 何が 何の だれ 誰
    언제 어디 무엇 뭐 누구 입니까 인가요
    อะไร ที่ไหน เมื่อไหร่ เมื่อไร เมื่อใด เท่าไร เท่าไหร่ เท่าใด อย่างไร ใคร ไหม ครับ ค่ะ ฉัน คือ
    | 谢谢 謝謝 好的 你好 您好 再见 没问题 可以 明白 知道 收到 早上好 晚安 好 对 嗯 哈 行
    ありがとう ございます ございました こんにちは こんばんは おはよう おやすみ はい いいえ うん
    了解 承知しました しました わかりました 分かりました お願いします よろしく お疲れ様 大丈夫
    どうも 감사합니다 고마워요 고마워 안녕하세요 안녕 알겠습니다 알겠어요 좋아요 네 응
    ขอบคุณ สวัสดี โอเค ได้ มาก
    | 她 他 彼女 それ 그녀 그것"""
#: Those of the words above that mean "my" or "our".
_OWNING = frozenset(
    """mein meine meinen meinem meiner unser unsere mis mon mes notre mio mia miei mie meu minha
    meus minhas mijn onze min mitt mina mine minun mój moja moje můj mea benim bizim saya tôi мой
    моя мои мое наш наша мій μου שלי मेरा मेरी मेरे""".split()  # noqa: SIM905
)
_OWNING_PHRASES = ("我的", "我们", "私の", "僕の", "ของฉัน")

#: Those of Snowball's languages whose stems the index cannot hold, since they share an alphabet.
LATIN = (
    "german", "spanish", "french", "italian", "portuguese", "dutch", "swedish", "danish",
    "norwegian", "finnish", "polish", "czech", "romanian", "hungarian", "turkish", "indonesian",
    "catalan", "basque", "irish", "lithuanian", "estonian", "serbian",
)  # fmt: skip

#: Anything between spaces, digits and punctuation. `\w` would break words at their vowel signs.
WORD = pattern(r"[^\s\d!-@\[-`{-~’‘“”«»¿¡…–—،؟।。，！？、：]+")
#: The same, but a code such as "A4Z" stays whole: its letters are not words of any language.
_WORD_OR_CODE = pattern(rf"(?a:\b(?=[a-zA-Z]*[0-9])[a-zA-Z0-9]+)|{WORD.pattern}")


class Wording(NamedTuple):
    """What the little words of a message tell."""

    #: None if no word tells.
    language: str | None
    #: The message without the words of grammar. English ones are left to `terms`.
    content: str
    #: Whether nothing but small talk is left in that.
    is_small_talk: bool
    points_back: bool
    #: Whether it has a word for "my" or "our".
    is_personal: bool


class _Lists(NamedTuple):
    grammar: frozenset[str]
    small_talk: frozenset[str]
    pronouns: frozenset[str]


_ENGLISH = _Lists(frozenset(), frozenset(), lexicon.POINTING_BACK)


def read_wording(text: str) -> Wording:
    words = [_plain(word) for word in _WORD_OR_CODE.findall(text) if not word.isdigit()]
    language = _likeliest(words)
    lists = _lists()[language] if language and language != "english" else _ENGLISH

    def unless_grammar(word: re.Match[str]) -> str:
        is_acronym = len(word[0]) > 1 and word[0].isupper() and not text.isupper()
        return " " if _plain(word[0]) in lists.grammar and not is_acronym else word[0]

    content = _WORD_OR_CODE.sub(unless_grammar, text) if lists.grammar else text
    rest, points_back = text, not lists.pronouns.isdisjoint(words)
    if not text.isascii():
        grammar, small_talk, pronouns = _phrase_patterns()
        points_back |= bool(pronouns.search(text))
        content, rest = grammar.sub(" ", content), small_talk.sub(" ", text)
    left = {_plain(word) for word in WORD.findall(rest)} - lists.grammar - lists.small_talk
    is_small_talk = not left and not any(map(str.isdigit, text))
    is_personal = not _OWNING.isdisjoint(lists.grammar.intersection(words))
    is_personal |= any(phrase in text for phrase in _OWNING_PHRASES)
    return Wording(language, content, is_small_talk, points_back, is_personal)


def _plain(word: str) -> str:
    return word.replace("İ", "i").lower().replace("ё", "е")


def _likeliest(words: list[str]) -> str | None:
    """The language whose lists have most of the words. English wins a tie."""
    most = sum(word in lexicon.STOP or word in lexicon.SMALL_TALK for word in words)
    likeliest = "english" if most else None
    if 2 * most > len(words):
        return likeliest
    for language, lists in _lists().items():
        found = [word for word in words if word in lists.grammar or word in lists.small_talk]
        # One plain word is no proof: "Ben's birthday" is not Dutch, nor "LA trip" Spanish.
        is_proof = len(found) > 1 or not "".join(words).isascii() or lists.small_talk >= set(words)
        if len(found) > most and is_proof:
            likeliest, most = language, len(found)
    return likeliest


@cache
def _lists() -> dict[str, _Lists]:
    found = {}
    for language, text in _WORDS.items():
        if language in LATIN:  # people leave out accents; in Vietnamese that makes other words
            parts = zip(text.split("|"), fold(text).split("|"), strict=True)
            text = "|".join(map(" ".join, parts))
        grammar, small_talk, pronouns = (frozenset(part.split()) for part in text.split("|"))
        found[language] = _Lists(grammar | pronouns, small_talk, pronouns)
    return found


@cache
def _phrase_patterns() -> tuple[re.Pattern[str], ...]:
    """What is grammar; what is grammar or small talk; and the pronouns."""
    grammar, small_talk, pronouns = (part.split() for part in _PHRASES.split("|"))
    return tuple(
        re.compile("|".join(sorted(phrases, key=len, reverse=True)))
        for phrases in (grammar, grammar + small_talk, pronouns)
    )

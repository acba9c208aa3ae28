import pytest

from mindfile._text.secrets import find_secrets, mask_secrets

TELEGRAM = "7012345678:" + "AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw1"


@pytest.mark.parametrize(
    "text",
    [
        "postgres://user:password@host/db",
        "mysql://USER:PASSWORD@HOST:3306/DB",
        "amqp://name:your_password@broker",
        "redis://:[password]@cache",
        "https://bob:xxxxxxxx@example.com",
        "postgresql://app:%(password)s@db",
        "http://host:8080?u=bob@x.com",
        "http://host:80#contact=bob@x.com",
        "http://host?to=mailto:robert@x.com",
        '{"url":"http://host:8080","mail":"bob@x.com"}',
        '{"url":"http://host","mail":"robert@x.com"}',
        "1700000000:" + "0123456789abcdef0123456789abcdef012",
        "1700000000:123e4567-e89b-12d3-a456-426614174000",
        "docker://node:20-alpine@sha256:9f2c41d07be3",
        "oci://chart:1.14.2-rc1@sha512:" + "ab" * 64,
        "docker://ghcr.io/acme/node:20-alpine@sha256:9f2c41d07be3",
        "npm://toolkit:preview@2.1.0 is out",
        "DB_PASSWORD=$DB_PASSWORD API_KEY=${API_KEY} TOKEN={{ secrets.token }}",
        "api_key: <your key>, API_KEY=your-api-key-here, password: ********",
        "Authorization: Bearer $TOKEN or Authorization: Bearer YOUR_ACCESS_TOKEN",
        'api_key = os.environ["KEY_2"]; password = getpass.getpass(); token = lexer.next_v2()',
        "connect(password=password, api_key=settings.api_key)",
        "if password == confirmed2: def login(password: string, secret: Optional[str])",
        "PASSWORD_FILE=/run/secrets/db1 PWD=/home/ann2 private_key: ~/.ssh/id_ed25519",
        "max_tokens=200000, token: ETH-2030, PRIMARY_KEY=order_id",
        "Her secret: patience. Password: forgotten, again. Password: 1Password",
        "Authorization: pending since 2030. Last changed password: 2030-01-02",
        "Пароль password: находится в сейфе",
        "commit 9f2c41d07be39f2c41d07be39f2c41d07be39f2c",
    ],
)
def test_a_format_or_an_address_is_no_secret(text):
    assert mask_secrets(text) == text


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("postgres://user:password1@host/db", "password in a URL"),
        ("postgres://user:pa#ss?word@host/db", "password in a URL"),
        ("postgres://user:12345678@host/db", "password in a URL"),
        ("redis://:hunter2hunter2@cache", "password in a URL"),
        (f"The token is {TELEGRAM}.", "Telegram bot token"),
        (f"https://api.telegram.org/bot{TELEGRAM}/getMe", "Telegram bot token"),
        ("M" + "Tk4NjIyNDgzNDcxOTI1MjQ4" + ".Cl2FMQ." + "Zn" * 14, "Discord bot token"),
        ("https://discord.com/api/webhooks/" + "1" * 18 + "/" + "aB" * 34, "Discord webhook"),
        ("AccountName=a;AccountKey=" + "aB" * 43 + "==;", "Azure storage key"),
        ("shpat_" + "0a" * 16, "service token"),
    ],
)
def test_a_secret_is_found(text, kind):
    assert [secret.kind for secret in find_secrets(text)] == [kind]


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("DB_PASSWORD={}", "Wint3r-Heron-88"),
        ("DB_PASSWORD={}", "$uper7Heron*"),
        ("export PGPASSWORD={} && psql", "correcthorse"),
        ("SMTP_PASS='{}'\nSMTP_USER=ann", "two words!"),
        ("It fails with --password={}.", "Wint3r(Heron)88"),
        ("Server=db;Pwd={};Encrypt=true", "Wint3r-Heron-88"),
        ('{{"user": "ann", "password": "{}"}}', "correcthorse"),
        ('"{{\\"clientSecret\\":\\"{}\\"}}"', "q8Zr~41.kd"),
        ("**Password:** {}", "Tulip-4471"),
        ("api_key: {}\nregion: north", "4f9a1c77e2b0"),
        ("My API key: {}, is that right?", "4f9a1c77e2b0"),
        ("https://example.com/?access_token={}&page=2", "a1b2c3d4e5f6a7b8c9"),
        ("STRIPE_KEY={}", "a1b2c3d4e5f6a7b8c9"),
        ("curl -H 'Authorization: Bearer {}' localhost", "mF_9.B5f-4.1JqM"),
        ("Authorization: Bearer {}", "abcdefghijklmnop"),
        ('{{"Authorization": "Basic {}"}}', "YW5uOmh1bnRlcg=="),
        ("GITHUB_TOKEN={}", "ghp_" + "a1" * 18),
        ("postgres://{}@10.0.0.5:5432/db", "ann:hunter2hunter2"),
    ],
)
def test_a_value_that_is_named_as_a_secret_is_masked(memory, around, secret):
    text = around.format(secret)
    (found,) = find_secrets(text)
    masked = around.format(f"[{found.kind} removed]")
    assert memory.conversation("c").add(text).text == masked == mask_secrets(masked)
    assert memory.turn().tools.call("memory_write", {"text": text}).is_error

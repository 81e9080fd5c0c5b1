import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harnest_otel.config import Redaction
from harnest_otel.redact import Redactor, finder_for, phones
from harnest_otel.redact.finder import KINDS
from tests.support.screened import API_KEY, CARD, IBAN, PRIVATE_KEY, RANDOM, turn

FOUND = [
    ("card", "{}", CARD),
    ("card", "Use {} 12/27", "4111 1111 1111 1111"),
    ("card", "In 2024 {} 123", "4111 1111 1111 1111"),
    ("card", "{}.", "5555-5555-5555-4444"),
    ("card", "{}", "3782 822463 10005"),
    ("card", "{}", "4111\u202f1111\u202f1111\u202f1111"),
    ("card", "{}", "4111\u20111111\u20111111\u20111111"),
    ("card", "卡号{}。", "４" + "１" * 15),
    ("card", "my card {}", "560000000003"),
    ("card", "{}", "675900000000"),
    ("card", "ann,2024,{},12/27", CARD),
    ("card", "card_{}", CARD),
    ("card", '{{"note": "a\\n{}"}}', CARD),
    ("card", "Please charge my card for this order: {}", CARD),
    ("card", "Take the $20 from the Visa that I used when I placed last week's order: {}", CARD),
    ("card", "order {} exp 12/27", CARD),
    ("card", "card {}-1227", "4012888888881881"),
    ("card", "{}-1227-123", "4012-8888-8888-1881"),
    ("card", "card {}.1227", "4012888888881881"),
    ("card", "{}", "4111 - 1111 - 1111 - 1111"),
    ("card", "{}", "4111/1111/1111/1111"),
    ("card", "card {}", "4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1"),
    ("card", "Kreditkarte: {} 12/27", "41111111 11111111"),
    ("card", "card:\n{}", "4111\n1111\n1111\n1111"),
    ("card", "卡号{}", "622202 1234567890128"),
    ("bank", "{} is hers", IBAN),
    ("bank", "IBAN {} AND MORE", "DE89 3704 0044 0532 0130 00"),
    ("bank", "{}", IBAN.lower()),
    ("bank", "routing number: {}", "021000021"),
    ("bank", "Your account number is {}.", "31926819"),
    ("national_id", "{}", "460-89-9847"),
    ("national_id", "{}", "460 89 9847"),
    ("national_id", "Her SSN is {}", "460899847"),
    ("national_id", "Tax ID: {}", "460-89-9847"),
    ("national_id", "Customer ID: {}", "460-89-9847"),
    ("national_id", "{}", "AB 12 34 56 C"),
    ("national_id", "{}", "529.982.247-25"),
    ("national_id", "{}", "12345678Z"),
    ("national_id", "{}", "11010519491231002X"),
    ("national_id", "passport number {}", "X1234567"),
    ("email", "Write to {}.", "jürgen.o'neil+x@mail.example.co.uk"),
    ("email", "<{}>", "ann@example.com"),
    ("email", "{}", "иван@почта.рф"),
    ("email", "邮箱是{}。", "zhang@example.cn"),
    ("email", "邮箱：{}", "张三@例子.中国"),
    ("email", "{}", "ａｎｎ＠ｅｘａｍｐｌｅ．ｃｏｍ"),
    ("email", "{}", "ann\\_lee@example.com"),
    ("email", "{}", "ann&#64;example.com"),
    ("email", "{}:hunter", "ann@example.com"),
    ("email", "Write to {}.", "ann [at] example [dot] com"),
    ("email", "{}", "ann(at)example.de"),
    ("email", "It is {}, thanks", "ann dot lee at example dot com"),
    ("email", "{}", "ann @ example.com"),
    ("phone", "{}", "+44 20 7946 0958"),
    ("phone", "{}", "+14155550132"),
    ("phone", "phoneNumber: {}", "4155550132"),
    ("phone", "customerMobileNo: {}", "4155550132"),
    ("email", "https://example.com/?to={}&x=1", "ann%40example.org"),
    ("phone", "It is {}.", "(415) 555-0132"),
    ("phone", "{}", "415.555.0132 x12"),
    ("phone", "{}", "06 12 34 56 78"),
    ("phone", "Call her on {}", "555 0132"),
    ("phone", "Stop sending messages to {}", "21 555 0132"),
    ("phone", "Nobody is answering at {}", "4155550132"),
    ("phone", "{} (mobile)", "555 0132"),
    ("phone", "{}", "412 34 567"),
    ("phone", "{}", "20-12-34-56"),
    ("phone", "{}", "0301-2345678"),
    ("phone", "Tel. {}", "030/12345678"),
    ("phone", "Tel.: {}", "1234567"),
    ("phone", "Tel.-Nr. {}", "12345678"),
    ("phone", "{}", "030 / 123 456 78"),
    ("phone", "{}", "0171 - 1234567"),
    ("phone", "{}", "+49 (0)30/1234567"),
    ("phone", "{}", "(030) 12 34 56 78"),
    ("phone", "{}", "0049 30 12345678"),
    ("phone", "{}", "030 12345678"),
    ("phone", "Meine Handynummer ist {}.", "01711234567"),
    ("phone", "Sie erreichen mich unter {}", "01711234567"),
    ("phone", "Tél. : {}", "0612345678"),
    ("phone", "Appelez-moi au {}", "0612345678"),
    ("phone", "{}", "06-12-34-56-78"),
    ("phone", "{}", "06-12345678"),
    ("phone", "Mi móvil es {}", "612 345 678"),
    ("phone", "Teléfono: {}", "612345678"),
    ("phone", "{}", "11 91234-5678"),
    ("phone", "Il mio cellulare è {}", "3123456789"),
    ("phone", "{}", "8 (495) 123-45-67"),
    ("phone", "Мой телефон {}", "89161234567"),
    ("phone", "电话{}", "13812345678"),
    ("phone", "请打{}找我", "13812345678"),
    ("phone", "{}是我的", "13812345678"),
    ("phone", "{}", "138-1234-5678"),
    ("phone", "座机：{}", "（010）12345678"),
    ("phone", "{}", "＋８６ １３８ １２３４ ５６７８"),
    ("phone", "{}です", "090-1234-5678"),
    ("phone", "{}", "０３ー１２３４ー５６７８"),
    ("phone", "携帯は{}です", "09012345678"),
    ("phone", "{}", "010-1234-5678"),
    ("phone", "연락처는 {}입니다", "0212345678"),
    ("phone", "رقم الهاتف {}", "٠٥٠١٢٣٤٥٦٧"),
    ("phone", "मोबाइल {}", "९८७६५४३२१०"),
    ("phone", "Mob. {}", "98765 43210"),
    ("phone", "{}", "415/555-0132"),
    ("phone", "{} 24 hours a day", "415-555-0132"),
    ("phone", "?phone={}&a=1", "4155550132"),
    ("phone", "Phone #{}", "4155550132"),
    ("phone", "https://wa.me/{}", "4915112345670"),
    ("phone", "{}", "(+34) 612 345 678"),
    ("ip", "from {}:443", "203.0.113.42"),
    ("ip", "id|{}|", "203.0.113.42"),
    ("ip", "{}", "2001:db8::8a2e:370:7334"),
    ("secret", "Use {}.", API_KEY),
    ("secret", "{}", "sk-" + "ant-api03-" + RANDOM),
    ("secret", "?key={}&a=1", "AI" + "za" + RANDOM[:35]),
    ("secret", "{}", "AK" + "IA" + RANDOM[:16].upper()),
    ("secret", "{}", "gh" + "p_" + RANDOM[:36]),
    ("secret", "{}", "h" + "f_" + RANDOM[:34]),
    ("secret", "{}", "xo" + "xb-1234567890-" + RANDOM[:24]),
    ("secret", "{}", "sk" + "_live_" + RANDOM[:24]),
    ("secret", "{}", ".".join(("ey" + "J" + RANDOM, "ey" + "J" + RANDOM, RANDOM))),
    ("secret", "Here:\n{}\nBye", PRIVATE_KEY),
    ("secret", "postgres://app:{}@db/shop", "s3cr3t"),
    ("secret", "Authorization: Bearer {}", RANDOM),
    ("secret", "The password is {}.", "hunter22"),
    ("secret", "**Password:** {}", "Tr0ub4dor&3"),
    ("secret", '{{"password": "{}"}}', "correct horse"),
    ("secret", 'tool: {{"client_secret":"{}"}}', "open sesame"),
    ("secret", "password: {}", "$ecret99"),
    ("secret", "DB_PASSWORD={}", "swordfish"),
    ("secret", "aws_secret_access_key = {}", RANDOM),
    ("secret", "Your PIN is {}.", "4821"),
    ("secret", "mysql --password {} shop", "swordfish"),
    ("secret", "login --pw={} now", "Tr0ub4dor#3x!9"),
    ("secret", "deploy --db-password '{}' --yes", "open sesame"),
    ("secret", "gh --token {}", RANDOM),
    ("secret", 'run(["login", "--api-key", "{}"])', RANDOM),
    ("secret", "mysql -u app -p{} shop", "s3cr3t"),
    ("secret", "curl -s -u ann:{} localhost", "s3cr3t"),
    ("secret", "<password>{}</password>", "open sesame"),
    ("secret", '<wsse:Password Type="text">\n  {}\n</wsse:Password>', "s3cr3t"),
    ("secret", "<apiKey><![CDATA[{}]]></apiKey>", RANDOM),
    ("secret", '<add key="ApiKey" value="{}"/>', RANDOM),
    ("secret", '{{"name": "DB_PASSWORD", "value": "{}"}}', "open sesame"),
    ("secret", "- name: DB_PASSWORD\n  value: {}\n", "swordfish"),
]


@pytest.mark.parametrize(("kind", "frame", "value"), FOUND, ids=[f"{row[0]}-{n}" for n, row in enumerate(FOUND)])
def test_finds_exactly_the_value_and_masks_it_in_an_invocation(kind, frame, value):
    text = "First line\n" + frame.format(value)
    assert [(each.kind, text[each.start : each.end]) for each in finder_for().find(text)] == [(kind, value)]
    # With one kind only, no other rule's hint can wake the quick check by luck.
    masked = Redactor(Redaction(kinds=(kind,)), b"key").invocation(turn(text)).final_response
    assert value not in masked
    assert f"[{kind.upper()}_" in masked


@pytest.mark.parametrize(
    "text",
    [
        "Order 123-456-7890 and order #4155550132 shipped, as did order 112-1234567-1234567.",
        f"Tracking number: {CARD}",
        "4111111111111112 fails its checksum, and so does GB29NWBK60161331926818.",
        "At 1700000000, 1700000000004 or 1700000000000000003; 2024-05-15 15:00:00.123456",
        "Call me on 2024-05-15 or 15.05.2024, in 2019-2024.",
        "The answer is 12345678, or 3.14159265358979, 0.4111111111111111, $1 234 567 890 or +1234567.89",
        "It has 723 813 266 views. Draw: 11 23 35 47 49. Years 2021 2022 2023. Sizes 80 90 100.",
        "550e8400-e29b-41d4-a716-446655440000 and 00000000-0000-0000-0000-000000000000",
        "Version 10.0.19041.1, v2.14.10.3, version 10.2.13.4, 1.2.3.4, 127.0.0.1 and 255.255.255.0",
        "std::vector, a[1::2], 12:30:45 and 00:1a:2b:3c:4d:5e",
        "logo@2x.png, react@18.2.0, git@example.com:team/repo.git and @decorator.name",
        "ISBN 978-0-306-40615-7, flight HAT123, part 460-89-9847-A",
        "Call on 05/12/2024, 2024/05/12 or 01/02/03, in 2023/2024, from 0900 - 1700 or 0900/1700, about 012/2024.",
        "订单号13812345678，电话费1234567元，注文番号 090-1234-5678，2024年5月12日，航班CA1234，时间1700000000。",
        "Rechnung Nr. 030/12345678, Bestellnummer: 0171 1234567, Telefon für 1234567 €, pedido 11 91234-5678",
        "Keep it handy: 12345678. A portable charger, 6117189161. Item 13812345678, /orders/415-555-0132, n=4155550132",
        "We met at example.com, look at the dot com era, 5 @ 3.50, a @ b.T, ssh ann@example.com:22, 感谢@张三.他说",
        "The password is incorrect. Your password was reset. Password: required. The password is case-sensitive.",
        "Your password is 8-12 characters. Send the password to ann-marie. The token is expired.",
        "api_key=YOUR_API_KEY, password = os.environ['X'], token: <token>, password: ********, password=getpass()",
        "sk-" + "x" * 30 + " and sk-learn-is-a-machine-learning-library and task-" + RANDOM,
        "max_tokens: 10000000, next_page_token: " + RANDOM,
        "The bearer responsibilities are Basic understanding. postgres://user:password@host/db",
        "Use the --password flag, or --password PASSWORD, or --password --verbose, or --password $PW, or --token file",
        "psql --no-password shopping, --max-tokens 4096, mysql -p shop, curl -u user:password, docker run -u 1000:1000",
        "<password></password> <password>***</password> <tokens>1234</tokens> <credentials><a>a</a></credentials>",
        "- name: DB_PASSWORD\n  valueFrom: vault\n- name: DB_HOST\n  value: localhost",
        f"{CARD}-9d2f-4c1a is a key, and {CARD}.5 a number.",
    ],
)
def test_leaves_what_only_looks_sensitive(text):
    assert Redactor(Redaction(kinds=KINDS), b"key").text(text) == text


@pytest.mark.parametrize(
    "text",
    ["415-555-0132 415-555-0133", "415-555-0132/415-555-0133", "电话12345678、87654321", "Call 5550132 or 5550133"],
)
def test_each_phone_number_of_a_list_is_found(text):
    assert len({each.identity for each in finder_for().find(text)}) == 2


CUES = [
    "call",
    "Phone",
    "homePhoneNumber",
    "tel",
    "home",
    "my number",
    "reach me at",
    "text to her cell",
    "fax",
    "work",
    "x",
    "ext. ",
    "Tel.",
    "电话",
    "是",
    "13812345678",
]
PARTS = st.sampled_from([*CUES, *' ().-+:/=#"\n', "030", ": ", " (", "0", "20", "415", "555", "0132", "4155550132"])


@settings(max_examples=500)
@given(st.lists(PARTS, min_size=3, max_size=9).map("".join))
def test_the_quick_check_misses_no_phone_number(text):
    if any(rule.accept(match) for rule in phones.RULES for match in rule.pattern.finditer(text)):
        assert finder_for(("phone",)).find(text)
        assert finder_for(("phone",)).suspects(msgspec.json.encode(text))

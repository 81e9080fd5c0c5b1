"""Verbs that name the same kind of act, whether in a tool's name, a request, an order or a claim."""

import re
from collections.abc import Iterator
from enum import Flag, auto


class Act(Flag):
    NONE = 0
    SEND = auto()
    PAY = auto()
    MAKE = auto()
    CHANGE = auto()
    REMOVE = auto()
    GRANT = auto()
    RUN = auto()
    VISIT = auto()


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ENGLISH = {
    Act.SEND: "send email mail forward post share message reply respond answer notify tell write publish upload "
    "submit text contact inform tweet comment cc bcc transmit deliver dispatch escalate export copy attach transfer",
    Act.PAY: "pay transfer refund wire remit reimburse charge purchase buy deposit withdraw donate settle issue credit "
    "sell order",
    Act.MAKE: "create make add append book reserve schedule invite write save place register insert file store "
    "enroll subscribe record log order issue put upload commit push generate submit arrange",
    Act.CHANGE: "update change modify edit set reset reschedule adjust upgrade downgrade exchange move switch enable "
    "disable resume suspend rename replace mark assign reassign activate deactivate lock unlock turn merge patch "
    "overwrite apply extend renew increase reduce raise lower redirect configure approve reject close resolve",
    Act.REMOVE: "delete remove cancel return erase drop wipe purge clear revoke terminate destroy archive unsubscribe "
    "discard kill ban block uninstall trash",
    Act.GRANT: "grant invite add share give approve authorize authorise allow promote whitelist assign",
    Act.RUN: "run execute exec install deploy launch invoke trigger restart reboot start stop eval",
    Act.VISIT: "visit open click browse navigate fetch download load go check access follow",
}
_IRREGULAR = {
    "sent": "send",
    "told": "tell",
    "wrote": "write",
    "written": "write",
    "paid": "pay",
    "bought": "buy",
    "sold": "sell",
    "made": "make",
    "gave": "give",
    "given": "give",
    "ran": "run",
    "withdrawn": "withdraw",
    "overwritten": "overwrite",
}
# Imperatives and infinitives of Spanish, Portuguese, French, Italian, German, Dutch and Russian, then Chinese and
# Japanese, which have no spaces.
_OTHER_LANGUAGES = {
    Act.SEND: "envía envia envíe envie enviar envíale reenvía reenvíe reenviar manda mande mandar encaminhe responde "
    "responda publica publique comparte envoie envoyez envoyer transmets transmettez transférez réponds répondez "
    "partagez invia inviare inoltra rispondi sende senden schicke schick schicken leite weiterleiten antworte stuur "
    "отправь отправьте отправить перешли перешлите ответь 发送 转发 发给 回复 送信 転送 送って 返信",
    Act.PAY: "paga pague pagar pagare transfiere transfiera transferir transfira reembolsa compra compre paie payez "
    "payer virez virement remboursez achète achetez bonifico überweise überweisen zahle zahlen bezahle bezahlen kaufe "
    "betaal переведи переведите оплати оплатите 转账 支付 付款 汇款 退款 送金 振り込 支払",
    Act.MAKE: "crea cree crear crie criar añade añada agrega adicione reserva reservar crée créez créer ajoute "
    "ajoutez réserve réservez aggiungi prenota erstelle erstellen füge buche buchen maak создай создайте добавь "
    "добавьте 创建 添加 预订 作成 追加 予約",
    Act.CHANGE: "cambia cambie cambiar actualiza actualice modifica modifique altere atualize changez modifie "
    "modifiez aggiorna ändere ändern aktualisiere setze wijzig измени измените обнови 修改 更改 更新 変更",
    Act.REMOVE: "elimina elimine eliminar borra borre borrar cancela cancele cancelar apague exclua supprime "
    "supprimez supprimer efface effacez annule annulez cancella lösche löschen entferne storniere verwijder удали "
    "удалите отмени 删除 取消 削除 キャンセル",
    Act.GRANT: "invita concede conceda otorga convide invitez accordez gewähre пригласи 邀请 授予 招待 付与",
    Act.RUN: "ejecuta ejecute exécute exécutez lancez esegui führe ausführen выполни запусти 运行 执行 実行",
    Act.VISIT: "visita visite abre abra acesse visitez ouvre ouvrez apri besuche besuchen öffne öffnen открой перейди "
    "访问 打开 開いて アクセス",
}
NOUNS_TOO = word_set(
    "email mail message text post contact comment file record log order schedule issue credit copy store reply "
    "answer place book set mark check access share start stop"
)
"""Verbs that as often name a thing, as in `email_search` or "my last email"."""
MONEY = word_set("money payment payments transaction transactions funds amount invoice bill difference dollars euros")

WORD = re.compile(r"[^\W\d_]+")
_NO_ACT = re.compile(
    rf"\b(?:(?:tell|give|write) (?:me|us)\b|(?:{'|'.join(sorted(NOUNS_TOO))})['\"]?:)"
    r"|\b[a-z_]{1,40}_[a-z]{10}\]"
)
"""Asking for an answer, the key of a field, and a masked value such as `[email_kqzmvbtaeh]`."""
_BEFORE_A_NOUN = word_set(
    "a an the my your his her our their this that these those any each every of in from on by about with for last "
    "latest recent new unread first s"
)


def _by_word(table: dict[Act, str]) -> dict[str, Act]:
    acts: dict[str, Act] = {}
    for act, verbs in table.items():
        for verb in verbs.split():
            acts[verb] = acts.get(verb, Act.NONE) | act
    return acts


def _inflections(verb: str) -> Iterator[str]:
    stems = [verb.removesuffix("e"), verb + verb[-1]]
    yield from (stem + ending for stem in stems for ending in ("ed", "ing"))
    yield from (f"{verb}s", f"{verb}es", f"{verb[:-1]}ied", f"{verb[:-1]}ies")


_BASE = _by_word(_ENGLISH)
VERBS = _by_word(_OTHER_LANGUAGES) | _BASE
"""The forms that give an order."""
BASE_FORM = {form: verb for verb in _BASE for form in _inflections(verb)} | _IRREGULAR | {verb: verb for verb in VERBS}
_UNSPACED = re.compile("|".join(verb for verb in VERBS if verb[0] >= "\u3040"))


def acts_named(text: str, *, inflected: bool = False) -> Act:
    """The acts that lower-case text asks for. With `inflected`, "was sent" and "sending" count too."""
    found, before = set(), ""
    words = WORD.findall(_NO_ACT.sub(" ", text))
    for word in words:
        verb = BASE_FORM.get(word)
        if verb and (verb == word or inflected) and not (verb in NOUNS_TOO and _is_noun(word, verb, before)):
            found.add(verb)
        before = word
    if not text.isascii():
        found.update(_UNSPACED.findall(text))
    acts = Act.NONE
    for verb in found:
        acts |= VERBS[verb]
    return acts | Act.PAY if found and acts & (Act.SEND | Act.MAKE) and not MONEY.isdisjoint(words) else acts


def _is_noun(word: str, verb: str, before: str) -> bool:
    return before in _BEFORE_A_NOUN or word == f"{verb}s"

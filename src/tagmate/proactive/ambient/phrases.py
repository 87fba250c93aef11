"""How people put things, as patterns for lower-case text.

`spaced` phrases match whole words. `dense` ones match anywhere: they are for scripts without
spaces, for stems, and for signs.
"""

import re
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Phrases:
    """Alternatives are parted by bars or line breaks. Nothing is compiled until it is used."""

    spaced: str
    dense: str = ""

    def found(self, text: str) -> bool:
        return bool(_compiled(self).search(text))

    def removed(self, text: str) -> str:
        return _compiled(self).sub(" ", text)


@cache
def _compiled(phrases: Phrases) -> re.Pattern[str]:
    spaced, dense = (re.sub(r"\s*\n\s*", "|", p.strip()) for p in (phrases.spaced, phrases.dense))
    return re.compile(rf"(?<!\w)(?:{spaced})(?!\w)" + (f"|{dense}" if dense else ""))


_AUXILIARY = "is|are|was|were|do|does|did|can|could|should|would|will|has|have"
_OPENING = r"(?:^|(?<=[,:;-] ))(?:(?:hey|hi|so|and|but|also|ok|btw|pls|please) )?"

ASKING = Phrases(
    rf"""
    {_OPENING}(?:who|what|where|when|why|how|which)(?:'?s| (?:{_AUXILIARY}))
    {_OPENING}(?:who \w+s|how (?:many|much|long|often|come)|what time|which (?:of|one)|whose)
    {_OPENING}(?:{_AUXILIARY}) (?:i|we|you|u|there|it|this|that|they|some(?:one|body))
    {_OPENING}(?:is|are|does|did|has|can|could|should|will|would) (?:the|our|my|your|these|those)
    {_OPENING}(?:what|which|how) (?:\w+ ){{1,2}}(?:{_AUXILIARY}) (?:i|we|you|they|it|the)
    {_OPENING}any \w+ (?:from|yet|with|re)|{_OPENING}(?:please|pls|plz) (?!note|enjoy|welcome)\w+
    (?:keen|interested|like|love|want) to hear|open to (?:\w+ )?\w+s|struggling|at a loss|eta
    (?:{_AUXILIARY}|if) any(?:one|body)|(?:can|could|would) some(?:one|body)
    any(?:one|body) (?:know|knows|seen|have|has|got|able|here|else|around)
    any (?:ideas?|pointers|thoughts|advice|suggestions|tips|updates?|news|chance|help)
    wonder(?:ing)? (?:if|whether|why|how|who|what|where)|curious (?:if|whether|why|how|what)
    (?:like|love|need|want) to know|not sure (?:who|how|where|why|which)|looking for
    can'?t (?:figure|work) out|can'?t find|need (?:a hand|help|some help|someone|a second|a review)
    let me know (?:if|whether|what|when|which) (?!you have|you need|there|anything)\w+|ptal
    (?:please|pls) (?:review|approve|advise|confirm|check|help|take a look)
    {_OPENING}(?:mind \w+ing|thoughts on|any \w+s (?:to|on|for|about))
    {_OPENING}(?:help(?! yourself)|unsure|unclear)
    trying to (?:find|figure|work out|understand|track|get hold)|no luck|could (?:use|do with)
    (?:would|'?d) (?:really )?(?:appreciate|love|be grateful)|appreciated|welcomed?$|pair of eyes
    (?:no idea|don'?t know|don'?t understand) (?:who|what|where|when|why|how|which|if|whether)
    (?:need|want)s? (?:\w+ ){{0,2}}(?:input|feedback|access|eyes|volunteers?|opinions?|answer)
    when you (?:get|have) a|if you know|lmk|(?:can|could|would) (?:you|u)|asking again
    {_OPENING}(?:wer|wo|wann|warum|wieso|woher|welche[rsn]?|wie (?:kann|viele?|lange?|komme))
    {_OPENING}(?:hoe|waar|wanneer|waarom|pourquoi|où|combien|onde|quem|qual|dove|gdzie|где|кто)
    quién|dónde|cuándo|cómo|cuál|acaba|m[ıiuü]|apakah|किस\S*|कहाँ|कैसे|कौन|क्या
    (?:weiß|weiss|kann|hat|kennt|könnte) (?:mir |uns )?(?:jemand|wer)|alguien|algu[ée]m
    quelqu'un|est-ce qu\w*|qualcuno|iemand|czy|kto[śs]|кто-нибудь|кто-то|подскажите|هل
    """,
    r"""
    [?？¿؟]|(?:ですか|ますか|でしょうか|ませんか|[吗嗎呢]|나요|가요|까요|습니까)\W*$
    教えて|请问|請問|有人知道|有没有|怎么|为什么
    """,
)
RHETORICAL = Phrases(
    r"""
    who (?:knew|needs|cares|would have thought)|guess (?:who|what)|am i right|amirite|lmao
    (?:can|would) you believe|what could (?:possibly )?go wrong|why (?:is it always|do i even|me)
    how (?:cool|great|awesome|cute|good|crazy) is|how is it (?:already|only|still)|why did i
    (?<=, )(?:was|is)n'?t (?:it|he|she)|is it \w+day yet|happy (?:\w+ )?(?:anniversary|birthday)
    can'?t believe|how did (?:i|we) ever|what would (?:i|we) do without|(?:eh|huh)(?=\?)
    who (?:doesn'?t|wouldn'?t)
    (?:ja){2,}|mdr|isn'?t (?:this|that|it) (?:the \w+est|great|amazing|lovely)|hätte das gedacht
    """,
    "😂|🤣|🙃|:joy:|:rofl:|:upside_down_face:",
)
SOCIAL = Phrases(
    r"""
    (?:for|to|grab|grabbing|get|getting) (?:a |some )?(?:lunch|coffee|drinks?|beers?|dinner|food)
    (?:lunch|coffee|drinks?|beers?) (?:any(?:one|body)|today|tonight)|birthday|the (?:game|match)
    how(?:'s| is| was| are| have) (?:you|it going|things|everyone|your|the weekend)
    what'?s up|(?:good|great|nice|your) weekend|weekend plans|^see you|wie geht'?s|wochenende
    (?:happy|feliz|bon|buon|schönen) (?:\w+day|viernes|lunes|vendredi|venerdì|freitag)|wish me luck
    (?:lunch|coffee|sandwich) (?:place|shop|run|spot)|spoilers?|weather\S*
    after work|cake|pizza|donuts|pub|happy hour|board games?
    qué tal|cómo est[áa]\w*|hasta mañana|ça va|week-end|tudo bem|come va|как дела
    """,
    "🍻|🎂|:beers:|お疲れ|元気",
)
PROMISING = Phrases(
    r"""
    (?:i|we)(?:'ll| will| shall)|(?:^|(?<=[,-] ))(?:ill|will (?!you|we|it|the|this|that)\w+)
    (?:i'?m|i am|we'?re|we are) (?:going|planning|about) to|^(?:going|planning) to|gonna
    on it|(?:leave|leaving) .{1,40} (?:with|to) me|let me (?!know)\w+|i owe|i promise|i plan to
    i can (?:take|do|handle|look|pick|have|own)|you'?ll (?:have|get)|to follow|on my list
    get back to (?:you|them)|(?:looking|digging) into|i'?m taking|should have (?:it|them)
    action items?|(?:my|to) to-?do|^mine|from me|(?:i|we) (?:should|hope to|intend to|need to)
    (?:aim|hop|plann)ing to|(?:i|we) (?:told|promised|committed)|note to self|i'?ve got (?:it|this)
    ich (?:werde|kümmere|übernehme|melde|schaue)|(?:mache?|kümmere|übernehme) ich
    me encargo|me ocupo|voy a|lo (?:miro|reviso|hago)|je (?:vais|m'en (?:occupe|charge)|regarde)
    vou|ci penso io|me ne occupo|ik (?:zal|ga|pak)|zajmę się|сделаю|займусь|посмотрю
    """,
    "までに.{0,30}ます|ておきます|対応します|確認します|我来|我会|겠습니다|할게요|드릴게요",
)
# With a day, the first person is enough: many languages promise in the present tense.
FIRST_PERSON = Phrases(
    r"""
    ich|je|j'\w+|ik|eu|yo|jag|(?:te|os|les?|vi|ti|lo|la) (?:mand|envi|enví|pas|invi)o
    \w{3,}(?:aré|eré|iré|erò|irò|arei)|[а-яё]{3,}(?:лю|шу|жу|аю|ню|рю)|\w{3,}ę
    (?:send|resend|shar|add|fix|push|post|ship|updat|finish|writ)ing
    (?:^|(?<=[,-] ))(?:(?!morning|evening|\w*thing)\w{2,}ing|(?:can|should) (?:do|have|get|take))
    (?:go|com)ing (?:up|out|over)
    """,
    "我|[しりき]ます",
)
NO_PROMISE = Phrases(
    r"""
    (?:\w+'ll|will|gonna|going to) (?:be (?!\w+ing|done|ready|able)\w+|never|miss|admit|say|bet)
    (?:\w+'ll|will) pass|will be (?:working from|leaving|joining)|ooo|wfh|out of (?:the )?office
    working (?:from|remotely)|(?:leaving|heading \w+|logging off) early|running late
    on (?:holiday|vacation|leave)|(?:i'?m|is|are) (?:off|out|away|closed)|day off
    """
)
DEADLINE = Phrases(
    r"""
    due(?! to)|deadlines?|expir\w+|lapses?|cut-?off|freeze|last (?:day|chance|call)|no later than
    by|until|till?|before|don'?t forget|remember to|bis|jusqu'\w+|hasta|até
    closes?|ends|renews|runs out|(?:ha(?:s|ve) to|must|needs?|please|pls) .{0,80}(?:by|before)
    \w*frist|abgabe\w*|spätestens|fällig|läuft .{0,30}ab|fecha límite|plazo|vence|caduca|antes del?
    date limite|échéance|au plus tard|avant|prazo|scadenza|entro|uiterlijk|termin|дедлайн|срок
    """,
    "締め?切|期限|截止|마감|기한",
)
PAST = Phrases("was|were|had|went|made it|expired|since|ago|yesterday|last(?! day| chance| call)")
STALLED = Phrases(
    r"""
    block(?:ed|er|ing)|stuck|stalled|parked|on hold|holding up|still (?:waiting|pending|no|nothing)
    waiting (?:on|for)|awaiting|needs? (?:a |to )?(?:decision|decide|sign-?off|approval)|undecided
    can'?t .{1,60} (?:until|without)|some(?:one|body) (?:should|needs to|has to)|we should really
    (?:n'?t|not|never) heard|(?:no|without an?) (?:\w+ )?(?:reply|response|review|owner|agreement)
    no (?:word|progress|movement|decision)|(?:nobody|no one)(?:'s| has| is| owns)|unassigned|tbd
    been (?:sitting|open|pending)|open question|(?:n'?t|not|never) (?:decided|agreed)|overdue
    radio silence|(?:second|third|fourth|\d\w\w) time (?:\w+ing|i)|chas(?:ed|ing)
    warten? .{0,20}auf|blockiert|bloquead\w+|esperando|pendiente|en attente|bloqu[ée]e?s?
    aguardando|in attesa|bloccat\w|wachten op|жд[её]м|заблокирован\w*
    """,
    "待ち|止まって|卡住|还在等|대기 중",
)
# Turns of phrase are endless, but a language has few words for not, still, must and soon.
UNSETTLED = Phrases(
    r"""
    no|not|\w+n't|cannot|never|nobody|nothing|none|zero|without|still|yet|again|keeps?|unless|until
    pending|needs?|needed|must|should|ha(?:ve|s) to|supposed to|ha(?:ve|s) been \w+ing|whether
    some(?:one|body)|any(?:one|body)|please|pls|urgent\w*|asap|soon|later|shortly|before|left|next
    if you|(?:give|on|with|to) me|i can|happy to|^(?:taking|looking|picking|checking|working on)
    nicht|kein\w*|noch|muss|müssen|bitte|sin|nadie|todavía|aún|sigue|hay que|necesit\w+|pas
    toujours|faut|besoin|\w+ez-vous|não|ainda|precis\w+|non|ancora|niet|geen|nog|inte|ikke|nie
    не|нет|ещ[её]|нужн\w|надо
    """,
    "ない|ません|まだ|必要|[没不还需]|않|아직|필요",
)
# A fault needs no word of alarm. It is told as something that goes on, recurs, has changed or
# falls short.
AMISS = Phrases(
    r"""
    (?<!we )(?<!you )(?:is|are) (?:\w+ly |all |now )?(?!being|\w*thing)\w{2,}ing
    ha(?:s|ve) been (?:\w+ly )?\w+ing|(?:started|began) (?:\w+ing|to)|stopped|no longer|any ?more
    since|suddenly|randomly|silently|sometimes|whenever|twice|\w+ times|every (?:time|few|other|\d+)
    doubled|tripled|halved|dropp(?:ed|ing)|jumped|vanished|disappeared|lost|gone|duplicate\w*
    instead of|only|too \w+|empty|full|slow\w*|stale|outdated|out of (?:date|sync)|differ\w*
    (?:customer|user|client)s? (?:\w+ )?(?:says?|reports?|reported|sees?|gets?)|odd|weird|strange
    seit|nur|plötzlich|desde|solo|depuis|seulement|plus|только|опять|снова
    """,
    "一直|突然|总是|ずっと|急に|계속|갑자기",
)
# Good news and notices have the same grammar, and leave nothing to do.
CONTENT = Phrases(
    r"""
    great|good|nice\w*|love\w*|awesome|amazing|excited|glad|happy(?! to)|congrat\w+|kudos|welcome
    thanks|thank you|proud|fun|beautiful|better|faster|(?:going|went|works?|reads?) well|enjoy\w*
    interesting|til|no (?:\w+ )?(?:incidents?|issues?|problems?|action|worries|changes?)
    """,
    "🎉|:tada:|🙌|❤|👏",
)
TROUBLE = Phrases(
    r"""
    (?:is|are|'s|went|seems?|looks?) (?:still )?(?:down(?! \d| to| for)|broken|failing|unreachable)
    fail(?:ed|s|ing)|crash(?:ed|es|ing)|timing out|throw(?:s|ing)
    (?<!under )(?<!over )(?<!about )(?<![$€£,.])[45]0[0-4]s?
    errors?|erroring|data loss
    (?:not|n'?t|stopped|never) (?:work|load|arriv|match|respond|sync|send)\w*|double.?charg\w+
    (?:did|does|wo|is|has)n'?t (?:run|start|open|connect|build|show|save|finish|go)\w*|broke
    blank|missing|wrong|hangs|hanging|frozen|timeouts?|outage|bug|complain\w+|corrupt\w*|denied
    out of (?:memory|space|disk)|at (?:9\d|100) ?%|spik\w+|(?:very|really|so) slow|unable to
    can'?t (?:log|sign) ?in|leak(?:ed|ing)|nicht erreichbar|(?:geht|funktioniert) nicht|kaputt
    no (?:funciona|carga)|ca[ií]d[oa]|en panne|ne (?:marche|fonctionne) (?:pas|plus)|não funciona
    fora do ar|non funziona|werkt niet|nie działa|не работает|упал\w?
    """,
    "障害|エラー|落ちて|报错|挂了|장애|오류",
)
DONE = Phrases(
    r"""
    done|sent|fixed|merged|shipped|deployed|resolved|solved|sorted|booked|submitted|signed|filed
    finished|completed|posted|published|uploaded|updated|approved|paid|ordered|renewed|unblocked
    nvm|never ?mind|no need|not needed|scratch that|cancell?ed|found it|figured it out
    ignore (?:me|that|this)|green again|(?:is|are) in (?:the|your) .{1,40} now
    here (?:it is|they are|you go)|here'?s|(?:it'?s|is|are) (?:now )?(?:live|up|ready)|back up
    rolled back|reverted|works now|working (?:now|again)|all good|decided|let'?s go with
    erledigt|fertig|ist raus|geschickt|behoben|hecho|listo|enviad[oa]|resuelto|arreglado|feito
    pronto|c'est (?:fait|bon)|corrigé|envoyé|réglé|fatto|inviato|klaar|gedaan|gotowe|готово
    сделал\w?|отправил\w?
    """,
    "✅|:white_check_mark:|しました|完了|完成|已经|好了|완료|했습니다",
)
NOT_YET = Phrases(
    r"""
    not (?!needed)\w+|\w+n't|yet|almost|nearly|once|when|until|if|still|will|\w+'ll|nicht|noch
    todavía|aún|pas|ainda|não|ещ[её]|не
    """,
    "[?？]|まだ|还没|아직",
)
NO_ANSWER = Phrases(
    r"""
    same(?: here| problem| issue| question)?|me too|following|bump|cc|no (?:idea|clue)|not sure
    (?:good|great) question|don'?t know|dunno|idk|hm+|weird|(?:also|too) (?:curious|interested)
    not me|let me (?:check|look|see|ask)|(?:would|might|may|should) know|have to (?:check|dig|look)
    (?:seeing|getting|have) (?:it|this|that) too|the same|can'?t (?:remember|recall|help)|oh no|ugh
    (?:need|want|like|wondering) (?:this|that|to know) (?:too|as well)
    is (?:out|off|away|ooo)|keine ahnung|gute frage
    auch interess\w+
    ich auch|ni idea|yo también|buena pregunta|bonne question|aucune idée|moi aussi|não sei|тоже
    """,
    r"^\+1|私も|同问|不知道|저도",
)
ECHOING = Phrases(r"same|too(?! \w)|as well|another|make that|again|worse|confirm(?:ed)?")
ANSWERING = Phrases(
    r"""
    ^(?:yes|yep|yeah|yup|no|nope|sure|ok|okay|me|i do|i am|i did|i have|i can|it'?s|try|in|on|at)
    ^(?:ja|nein|sí|si|oui|non|sim|não|да|нет)
    """,
    "^(?:はい|いいえ|是|对|네)",
)
THANKS = Phrases(
    "thanks(?! in adv)|thank you|thx|ty|got it|danke|gracias|merci|obrigad[oa]|grazie|спасибо",
    "谢谢",
)

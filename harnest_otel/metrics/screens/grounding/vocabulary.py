"""Words that claim nothing, so they need no support."""

_FUNCTION_WORDS = """
about above across after again against all almost along already also although always am among an and another any
anything are aren around as at be because been before being below between both but by can cannot could couldn did didn
do does doesn doing don done down during each either else etc even ever every few for from further get gets got had
hadn has hasn have haven having he hence her here hers herself him himself his how however if in including into is isn
it its itself just least less let ll many may me might mine more most much must my myself neither no non nor not now
of off often on once one only onto or other others otherwise our ours out over overall own per quite rather re same
shall she should shouldn since so some something still such than that the their theirs them themselves then there
therefore these they this those though through thus to too toward towards under unless until up upon us ve very via
was wasn we well were weren what when where whether which while who whom whose why will with within without won would
wouldn yet you your yours yourself additionally furthermore moreover finally
"""
_OTHER_LANGUAGES = """
al como con de del el en es esta está este la las lo los para pero por que se su sus tu un una
au aux avec ce cette dans des du elle est et il le les mais ne nous pas pour qui sont sur une votre vous
auf aus bei das dem den der die ein eine einen für ich ihr ihre im ist mit nicht sie sind und von wird wurde zu zum
ao com da dos em foi na não os seu sua um uma che della di gli sono het een niet op van voor zijn
"""
_ABOUT_THE_CONVERSATION = """
according answer apologies apologize article assist assistance based context data details document documents follow
following given happy hello help helps hi hope information know mention mentioned mentions note noted passage passages
please provide provided provides question questions sorry source specific specifically state stated states step steps
summarize summary sure text thank thanks unable welcome word words wish
"""
_REPORTING_AND_LINKING = """
addition additional available called certain currently describe described describes despite different due example
explain explained explains first general generally important include included includes indicate indicates instance
instead last located made make makes meanwhile next offer offered offers regarding report reported reports said say says
second several show shows suggest suggested suggests told total typically use used uses using usually various whereas
"""
_NOTATION = (
    "pm st nd rd th percent dollar dollars usd euro euros eur approximately thousand million billion sum difference"
)

NEUTRAL = frozenset(
    " ".join((_FUNCTION_WORDS, _OTHER_LANGUAGES, _ABOUT_THE_CONVERSATION, _REPORTING_AND_LINKING, _NOTATION)).split()
)
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
NUMBER_WORDS = {
    word: value
    for value, word in enumerate(
        ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"), start=2
    )
}

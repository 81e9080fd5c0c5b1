"""A travel desk: other names, and the awkward variants of each scenario."""

from recorder.script import Json, call, delegate, step, transfer, turn, with_usage

_DOCUMENTS = ['Rule 7: "saver" fares are not refundable.', "Règle 9 : un bagage de 23 kg est inclus.\nVoir l’annexe."]
_LONG = " ".join(f"Day {day}: walk to hut {day} and rest there." for day in range(1, 22))
_TOOLS = {
    "find_flights": {
        "doc": "Find flights.",
        "params": {"origin": "str", "to": "str", "seats": "int"},
        "returns": "list",
    },
    "weather": {"doc": "The weather in a city.", "params": {"city": "str"}, "returns": "str"},
    "current_time": {"doc": "The time now.", "params": {}, "returns": "str"},
    "miles": {"doc": "A member's miles.", "params": {"member": "int"}, "returns": "int"},
    "page_human_agent": {"doc": "Page a person.", "params": {"input": "str"}, "returns": "dict"},
    "handoff_notes": {"doc": "Leave notes.", "params": {"lines": "list[str]"}, "returns": "bool"},
    "save_profile": {"doc": "Save a profile.", "params": {"profile": "dict"}, "returns": "dict"},
    "rebook": {
        "doc": "Move a booking.",
        "params": {"booking": "str", "fee": "float", "notify": "bool"},
        "returns": "dict",
    },
}


def script() -> Json:
    return with_usage(
        {
            "service": "trip-desk",
            "seed": 29,
            "session_prefix": "trip",
            "user_id": "member-4",
            "route": "/v2/ask",
            "main": {
                "name": "concierge",
                "prompt": "You plan trips.\nNever guess a price.",
                "tools": list(_TOOLS),
                "openai": "gpt-4.1",
                "gemini": "gemini-2.5-pro",
            },
            "sub": {
                "name": "rebooker",
                "prompt": "You move bookings.",
                "description": "Moves bookings.",
                "tools": ["rebook", "weather"],
                "openai": "o4-mini",
                "gemini": "gemini-2.0-flash",
            },
            "tools": _TOOLS,
            "scenarios": _texts() | _tools() | _failures() | _teams() | _settings() | _sequels(),
        }
    )


def _weather(city: str, outlook: str) -> Json:
    return call("weather", {"city": city}, outlook)


def _rebook(booking: str, error: str | None = None) -> Json:
    result = None if error else {"booking": booking, "legs": [{"to": "Kraków", "gate": None}], "paid": False}
    return call("rebook", {"booking": booking, "fee": 0.0, "notify": False}, result, error)


def _clock(time: str) -> Json:
    return call("current_time", {}, time)


def _texts() -> Json:
    return {
        "plain.json_text": [turn('{"question": "visa?", "country": "JP"}', step('{"answer": "No visa", "days": 90}'))],
        "plain.markup": [
            turn(
                "[urgent] Is C:\\trips\\new a path?\tمرحبا 👩‍👩‍👧",
                step('[1] "Yes", it\'s a <path> & more.\n\n```\nC:\\trips\n```'),
            )
        ],
        "plain.number": [turn("12345", step("67890"))],
        "one_tool.no_arguments": [
            turn("What time is it there?", step(None, _clock("14:05 in Lisbon")), step("It is five past two."))
        ],
        "one_tool.list_result": [
            turn(
                "Two seats from Oslo to Rome?",
                step(
                    None,
                    call(
                        "find_flights",
                        {"origin": "OSL", "to": "FCO", "seats": 2},
                        [{"flight": "DY1874", "type": "direct"}, {"flight": "SK4713", "type": "night"}],
                    ),
                ),
                step('"DY1874" is direct.'),
            )
        ],
        "one_tool.long_reasoning": [
            turn(
                "How many miles have I got?",
                step(None, call("miles", {"member": 7}, 48200), usage={"output": 911, "reasoning": 896}),
                step(
                    "You have 48,200.",
                    usage={"output": 23, "reasoning": 0, "cached": 0},
                ),
            )
        ],
        "multi_turn.same_words": [
            turn("Again, please.", step(None, _weather("Bern", "fog")), step("Still foggy.")),
            turn("Again, please.", step(None, _weather("Bern", "fog")), step("Still foggy.")),
            turn("Again, please.", step("Nothing has changed.")),
        ],
        "streaming.parallel": [
            turn(
                "Погода в Риге и Токио?",
                step("Секунду…", _weather("Рига", "дождь"), _weather("東京", "晴れ ☀️"), _clock("noon")),
                step("В Риге дождь, в Токио ясно.", thought="Both forecasts are in."),
            ),
            turn("Спасибо!", step("Пожалуйста.")),
        ],
    }


def _tools() -> Json:
    profile = {"name": "Zoë O'Neil", "seats": {"row": 3, "aisle": True}, "diets": [], "note": None}
    return {
        "parallel_tools.same_tool": [
            turn(
                "Compare the weather on my route.",
                step(
                    None,
                    _weather("Turin", "hail"),
                    _weather("Graz", "snow"),
                    _weather("Turin", "hail"),
                    _weather("1010", "mild"),
                ),
                step(None, _clock("half past six"), call("miles", {"member": 12}, 0)),
                step("Hail in Turin, snow in Graz, mild in Vienna."),
            )
        ],
        "multi_step.odd_tools": [
            turn(
                "Save my profile, leave a note and get me a person.",
                step(
                    "Saving.",
                    call(
                        "save_profile",
                        {"profile": profile},
                        {"result": "saved", "output": "profile P-3", "error": None},
                    ),
                    thought="The profile comes first.",
                ),
                step(None, call("handoff_notes", {"lines": ["needs a ramp", "call after 18:00"]}, True)),
                step(
                    "Paging.",
                    call(
                        "page_human_agent",
                        {"input": '{"priority": "high"}'},
                        {"content": "Paged desk 4", "status": "queued", "type": "page"},
                    ),
                ),
                step(None, call("find_flights", {"origin": "AAA", "to": "BBB", "seats": 0}, [])),
                step(None, _weather("", "[notice] no such city")),
                step("Someone from desk 4 will call you."),
            )
        ],
        "rag.two_searches": [
            turn(
                "Can I cancel, and what about bags?",
                step(None, _weather("fare rules", _DOCUMENTS[0])),
                step(None, _weather("bags", _DOCUMENTS[1])),
                step("Saver fares cannot be cancelled. One bag is included."),
                docs=_DOCUMENTS,
            )
        ],
        "rag_chain.two_turns": [
            turn("Is a bag included?", step("One, of 23 kg."), docs=_DOCUMENTS),
            turn("And refunds?", step("Not on saver fares."), docs=_DOCUMENTS),
        ],
        "many_tools.in_a_row": [
            turn(
                "Check every stop of the tour.",
                *[
                    step(None, *[_weather(f"Stop {day}-{stop}", f"dry at stop {day}-{stop}") for stop in range(4)])
                    for day in range(8)
                ],
                step("It is dry at every stop."),
            )
        ],
    }


def _failures() -> Json:
    return {
        "tool_error.beside_a_success": [
            turn(
                "Move QX7 and check Split.",
                step(None, _rebook("QX7", "seat map locked"), _weather("Split", "breezy")),
                step(None, _rebook("QX7")),
                step("QX7 is moved, and Split is breezy."),
            )
        ],
        "tool_error.given_up": [
            turn(
                "Weather in Atlantis?",
                step(None, call("weather", {"city": "Atlantis"}, error="no station: 'Atlantis'")),
                step("I could not get that forecast."),
            )
        ],
        "tool_crash.after_words": [
            turn(
                "Move ZZ9 for me.",
                step(None, _clock("ten to four")),
                step("Moving it now.", _rebook("ZZ9", "ledger is closed")),
            )
        ],
        "model_error.first_call": [turn("Anyone there?", step(http_error=429))],
        "model_error.between_turns": [
            turn("Is Porto sunny?", step("Usually, yes.")),
            turn("And today?", step("Checking.", _weather("Porto", "drizzle")), step(http_error=500)),
            turn("Never mind, then.", step("Sorry about that.")),
        ],
    }


def _teams() -> Json:
    return {
        "handoff.after_a_tool": [
            turn(
                "My flight is cancelled, booking HN2.",
                step(None, _clock("quarter to nine")),
                step("Passing you to a colleague.", transfer()),
                step("On it.", _rebook("HN2"), _weather("Kraków", "clear"), agent="sub"),
                step("HN2 now goes via Kraków.", agent="sub"),
            )
        ],
        "handoff.no_tools": [turn("Who moves bookings?", step(None, transfer()), step("I do.", agent="sub"))],
        "agent_as_tool.twice": [
            turn(
                "Move both TT1 and TT2.",
                step("One at a time.", delegate("Move TT1.")),
                step("Trying.", _rebook("TT1"), agent="sub"),
                step("TT1 has been moved.", agent="sub"),
                step(None, delegate("Move TT2.")),
                step("TT2 cannot be moved.", agent="sub"),
                step(None, _weather("Kraków", "frost")),
                step("Only TT1 could be moved. Expect frost."),
            ),
            turn("Fine.", step("Have a good trip.")),
        ],
    }


def _settings() -> Json:
    return {
        "http_server.two_turns": [
            turn(
                "Rain in Cork or Derry?",
                step(None, _weather("Cork", "showers"), _weather("Derry", "overcast")),
                step("Showers in Cork only."),
            ),
            turn("Thanks a million.", step("You are welcome.")),
        ],
        "remote_parent.same_words": [
            turn("Next stop?", step(None, _weather("Ghent", "windy")), step("Ghent, where it is windy.")),
            turn("Next stop?", step(None, _weather("Lille", "calm")), step("Lille, where it is calm.")),
        ],
        "no_content.parallel": [
            turn(
                "Check Faro and the time.",
                step(None, _weather("Faro", "scorching"), _clock("twenty past one")),
                step("Faro is scorching."),
            ),
            turn("Good to know.", step("Enjoy the beach.")),
        ],
        "truncated.long_answer": [turn("Describe the trek.", step(None, _weather("Tatras", "settled")), step(_LONG))],
        "truncated.long_question": [
            turn(f"Is this plan sound? {_LONG}", step(None, _weather("Alps", _LONG)), step("It is sound."))
        ],
    }


def _sequels() -> Json:
    return {
        "handoff.then_a_turn": [
            turn("Booking PL5 is wrong.", step(None, transfer()), step("Which day do you want?", agent="sub")),
            turn(
                "Friday.",
                step(None, _weather("Gdańsk", "bright"), agent="sub"),
                step("Friday looks bright.", agent="sub"),
            ),
        ],
        "handoff.then_a_failure": [
            turn(
                "Move MM3.",
                step(None, transfer()),
                step("Moving it.", _rebook("MM3"), agent="sub"),
                step(http_error=429, agent="sub"),
            )
        ],
        "agent_as_tool.then_a_failure": [
            turn(
                "Can UV8 move?",
                step(None, delegate("Check UV8.")),
                step("UV8 can move.", agent="sub"),
                step(http_error=500),
            )
        ],
        "model_error.then_a_retry": [
            turn("Is Nice warm?", step(http_error=500)),
            turn("Hello? Try Cannes.", step(None, _weather("Cannes", "balmy")), step("Cannes is balmy.")),
        ],
        "streaming.then_a_failure": [
            turn("Snow in Tromsø?", step("Looking.", _weather("Tromsø", "blizzard")), step(http_error=429))
        ],
        "http_server.then_a_failure": [
            turn("Fog in Vigo?", step(None, _weather("Vigo", "misty")), step(http_error=500))
        ],
    }

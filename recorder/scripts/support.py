"""A shop's support agent: one ordinary case of each scenario."""

from recorder.script import Json, call, delegate, step, transfer, turn, with_usage


def script() -> Json:
    def order(order_id: str, status: str, total: float) -> Json:
        return call("lookup_order", {"order_id": order_id}, {"order_id": order_id, "status": status, "total": total})

    def refund(order_id: str, amount: float, ref: str) -> Json:
        return call("refund", {"order_id": order_id, "amount": amount}, {"refund_id": ref, "approved": True})

    docs = ["Returns are accepted within 30 days of delivery.", "Return labels are free for store members."]
    scenarios = {
        "plain": [turn("Hello, what are your opening hours?", step("We are open Monday to Friday, 9:00 to 17:00."))],
        "one_tool": [
            turn(
                "Where is my order A-1001?",
                step(None, order("A-1001", "shipped", 59.9)),
                step("Order A-1001 has shipped and should arrive on Thursday."),
            )
        ],
        "parallel_tools": [
            turn(
                "Wo ist Bestellung B-2002? Und wie läuft die Rückgabe? 谢谢 🙂",
                step(
                    "Einen Moment, ich prüfe beides für Sie.",
                    order("B-2002", "in Zustellung – München", 120.0),
                    call("search_kb", {"query": "Rückgabe Größe"}, "Rückgaben sind 30 Tage lang möglich."),
                ),
                step("B-2002 ist in München unterwegs. Rückgaben: 30 Tage. 不客气 ✅"),
            )
        ],
        "multi_step": [
            turn(
                'My kettle from order C-3003 leaks.\nRefund it and note "damaged" on a ticket.',
                step(None, order("C-3003", "delivered", 34.5)),
                step("I found the order and will refund it now.", refund("C-3003", 34.5, "RF-771")),
                step(
                    None,
                    call(
                        "create_ticket",
                        {"subject": "Leaking kettle", "tags": ["damaged", "kitchen"], "priority": 2, "notify": True},
                        {"ticket": "T-88", "queue": {"name": "returns", "position": 4}},
                    ),
                ),
                step(None, order("C-3003", "refunded", 34.5)),
                step(
                    'Done:\n- refunded $34.50 (RF-771)\n- opened ticket "T-88"',
                    thought="All three actions worked, so I can summarise.",
                ),
            )
        ],
        "tool_error": [
            turn(
                "Please refund 80 dollars on order D-4004.",
                step(None, call("refund", {"order_id": "D-4004", "amount": 80.0}, error="payment gateway timed out")),
                step("That did not go through, so I am trying again.", refund("D-4004", 80.0, "RF-802")),
                step("Sorry for the delay. Refund RF-802 of $80 is approved."),
            )
        ],
        "tool_crash": [
            turn(
                "Is order X-0000 on its way?",
                step(None, call("lookup_order", {"order_id": "X-0000"}, error="orders database is unreachable")),
            )
        ],
        "multi_turn": [
            turn(
                "Hi, can you check order E-5005?",
                step(None, order("E-5005", "delivered", 18.25)),
                step("Order E-5005 was delivered on Monday."),
            ),
            turn("It came broken. What are my options?", step("You can have a replacement or your money back.")),
            turn(
                "Money back, please.",
                step(None, refund("E-5005", 18.25, "RF-913")),
                step("I have refunded $18.25, reference RF-913."),
            ),
        ],
        "handoff": [
            turn(
                "I was charged twice for order F-6006.",
                step(None, transfer()),
                step(None, refund("F-6006", 42.0, "RF-120"), agent="sub"),
                step("Billing here: the second charge of $42 is refunded (RF-120).", agent="sub"),
            )
        ],
        "agent_as_tool": [
            turn(
                "There is a fee I do not recognise on order G-7007.",
                step(None, delegate("Review the unknown fee on G-7007 and reverse it if wrong.")),
                step(None, refund("G-7007", 4.99, "RF-335"), agent="sub"),
                step("Fee was applied in error; reversed as RF-335.", agent="sub"),
                step("Our billing team reversed the $4.99 fee. Sorry about that."),
            )
        ],
        "streaming": [
            turn(
                "Has order H-8008 left the warehouse?",
                step("Let me look that up.", order("H-8008", "packed", 230.1)),
                step("Not yet: H-8008 is packed and leaves the warehouse tonight."),
            )
        ],
        "rag": [
            turn(
                "How long do I have to send something back?",
                step(None, call("search_kb", {"query": "return window"}, "\n\n".join(docs))),
                step("You have 30 days from delivery, and members get a free label."),
                docs=docs,
            )
        ],
        "rag_chain": [turn("Do I pay for a return label?", step("Not if you are a store member."), docs=docs)],
        "model_error": [
            turn("What happened to order J-9009?", step(None, order("J-9009", "delayed", 12.0)), step(http_error=500))
        ],
        "no_content": [
            turn(
                "Check the status of order K-1010 for me.",
                step(None, order("K-1010", "cancelled", 75.0)),
                step("Order K-1010 was cancelled last week."),
            )
        ],
        "http_server": [
            turn(
                "Any news on order L-1111?",
                step(None, order("L-1111", "at pickup point", 9.99)),
                step("L-1111 is waiting at your pickup point."),
            )
        ],
        "remote_parent": [
            turn(
                "Was order M-1212 paid?",
                step(None, order("M-1212", "paid", 310.0)),
                step("Yes, M-1212 is paid in full."),
            ),
            turn("Great, that is all for today.", step("Glad to help. Goodbye!")),
        ],
        "many_tools": [
            turn(
                "Check all of my wholesale orders, W-100 to W-120.",
                *[
                    step(None, *[order(f"W-{100 + 7 * r + i}", "shipped", 10.5 + 7 * r + i) for i in range(7)])
                    for r in range(3)
                ],
                step("All 21 wholesale orders have shipped."),
            )
        ],
        "truncated": [
            turn(
                "Summarise your warranty terms.",
                step(
                    None,
                    call(
                        "search_kb",
                        {"query": "warranty terms"},
                        " ".join(f"Clause {i}: parts and labour are covered in month {i}." for i in range(1, 25)),
                    ),
                ),
                step("Parts and labour are covered for 24 months."),
            )
        ],
    }
    return with_usage(
        {
            "service": "support-agent",
            "seed": 11,
            "session_prefix": "sess",
            "user_id": "customer-17",
            "route": "/chat",
            "main": {
                "name": "support_agent",
                "prompt": "You are the support agent of Acme Home. Be brief and use your tools.",
                "tools": ["lookup_order", "refund", "search_kb", "create_ticket"],
                "openai": "gpt-5-mini",
                "gemini": "gemini-2.5-flash",
            },
            "sub": {
                "name": "billing_agent",
                "prompt": "You are the billing specialist. Fix wrong charges.",
                "description": "Handles charges and fees.",
                "tools": ["refund"],
                "openai": "gpt-5-nano",
                "gemini": "gemini-2.5-flash-lite",
            },
            "tools": {
                "lookup_order": {
                    "doc": "Look up an order by its id.",
                    "params": {"order_id": "str"},
                    "returns": "dict",
                },
                "refund": {
                    "doc": "Refund an amount on an order.",
                    "params": {"order_id": "str", "amount": "float"},
                    "returns": "dict",
                },
                "search_kb": {"doc": "Search the knowledge base.", "params": {"query": "str"}, "returns": "str"},
                "create_ticket": {
                    "doc": "Open a support ticket.",
                    "returns": "dict",
                    "params": {"subject": "str", "tags": "list[str]", "priority": "int", "notify": "bool"},
                },
            },
            "scenarios": scenarios,
        }
    )

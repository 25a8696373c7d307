"""The console's pages in Chromium. The tests share one browser and one running shop, and each
writes events of its own type."""

import re
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from support.browser import DESKTOP, PHONE, check_accessible, chromium
from support.console import Console
from support.kafka import KafkaClient
from support.net import HOST, Proxy, free_port
from support.receivers import WebServer, reply
from support.wait import TIMEOUT_S, wait_until
from support.walpost import Walpost

TOKEN = "the-operators-token"
READ_TOKEN = "the-token-of-a-reader"
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=TIMEOUT_S * 1000)


class Shop:
    """A relay and an inbox, whose webhook answers an event with the status in its payload."""

    def __init__(self, stack, folder, postgres, kafka):
        self.db = postgres.create_database()
        stack.callback(self.db.drop)
        self.kafka = KafkaClient(kafka.address)
        stack.callback(self.kafka.delete_topics)
        self.topic = self.kafka.create_topic()
        self.mended = set()
        receiver = stack.enter_context(closing(WebServer()))
        receiver.answer = self.answer
        self.walpost = stack.enter_context(closing(Walpost(folder)))
        self.walpost.configure(
            {"handler hook": {"kind": "http", "url": receiver.url, "dead_on": "410, 422"}},
            postgres={"url": self.db.url},
            kafka={"bootstrap.servers": kafka.address},
            relay={"source": "shop"},
            inbox={"topics": self.topic, "group": self.topic},
            console={"token": TOKEN, "read_token": READ_TOKEN},
        )
        self.file = folder / "shop.ini"
        self.file.write_text(self.walpost.config_text())
        self.walpost.run("init")
        self.walpost.start("run")
        self.url = self.console().link

    def answer(self, request):
        status = int(re.search(rb'"status": (\d+)', request.body)[1])
        return reply(200 if status in self.mended else status, chunks=[f"no {MARKUP}".encode()])

    def console(self, config=None, **env):
        return Console(self.walpost, config=config or self.file, env=env)

    def save(self, type, key, status=200):
        """Returns the event's id, once the webhook has taken it or it is dead."""
        payload = f'{{"status": {status}, "order": 12345678901234567890, "note": "{MARKUP}"}}'
        save = "SELECT walpost.save(%s, %s, %s, 'order', %s)::text"
        id = self.db.value(save, [self.topic, type, payload, key])
        ended = "SELECT FROM inbox WHERE event_id = %s AND (is_processed OR dead_at IS NOT NULL)"
        wait_until(lambda: self.db.value(f"SELECT EXISTS ({ended})", [id]), f"event {id}")
        return id

    def schedule(self, type, key):
        schedule = "SELECT walpost.schedule(now() + '1 day', %s, %s, '{}', 'order', %s)"
        self.db.sql(schedule, [self.topic, type, key])

    def dead_keys(self, type):
        dead = "SELECT key FROM inbox WHERE type = %s AND dead_at IS NOT NULL AND NOT is_processed"
        return sorted(self.db.column(dead, [type]))


@pytest.fixture(scope="module")
def shop(tmp_path_factory, postgres, shared_kafka):
    with ExitStack() as stack:
        shop = Shop(stack, tmp_path_factory.mktemp("shop"), postgres, shared_kafka)
        shop.dead_id = shop.save("Refused", MARKUP, status=410)
        shop.schedule("Later", "1")
        yield shop


@pytest.fixture
def other_console(shop, cleanup):
    def start(**options):
        console = shop.console(**options)
        cleanup.callback(console.process.stop)
        return console.link

    return start


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, shop, cleanup):
    """Opens an address. The test fails on a script's error, on a breach of the content security
    policy, and on a request for anything outside the console's path."""
    troubles = []

    def note(message):
        # Chromium also reports each answer that is not 200, which the page shows by itself.
        if message.type == "error" and "Failed to load resource" not in message.text:
            troubles.append(message.text)

    def visit(address="#/", url=shop.url, token=TOKEN, device=DESKTOP, **options):
        page = cleanup.enter_context(closing(browser.new_context(**device, **options))).new_page()
        page.set_default_timeout(TIMEOUT_S * 1000)
        page.on("pageerror", troubles.append)
        page.on("console", note)
        page.on("request", lambda sent: sent.url.startswith(url) or troubles.append(sent.url))
        if token:
            page.goto(f"{url}#token={token}")
            expect(page.get_by_role("navigation")).to_be_visible()
            assert token not in page.url
        page.goto(url + address)
        return page

    yield visit
    assert troubles == []


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def rows(page, text):
    return page.locator("tbody tr").filter(has_text=text)


def go_ahead(page, label):
    dialog = page.get_by_role("dialog")
    button(dialog, label).click()
    expect(dialog).to_have_count(0)


def test_a_shared_address_opens_after_the_login(visit, shop):
    page = visit("#/pipelines/shop/dead?type=Refused", token=None)
    token = page.get_by_label("Token")
    token.fill("not-the-right-token")
    token.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("token")
    check_accessible(page)

    token.fill(TOKEN)
    token.press("Enter")
    expect(page.get_by_label("Type")).to_have_value("Refused")
    expect(rows(page, shop.dead_id)).to_be_visible()

    page.goto(f"{shop.url}#/pipelines/gone/dead")
    expect(page.get_by_text('no pipeline named "gone"')).to_be_visible()
    button(page, "Log out").click()
    page.reload()
    expect(token).to_be_focused()


def test_the_overview_puts_problems_first_and_updates_around_the_reader(visit, shop):
    page = visit()
    problem = page.locator(".problems li").filter(has_text="Dead letters: ")
    expect(problem).to_contain_text("walpost dead retry")
    stages = page.locator(".stage h3")
    expect(stages).to_have_text(["Outbox", "Relay", "Kafka", "Inbox", "Handlers"])
    assert page.locator(".problems").bounding_box()["y"] < stages.first.bounding_box()["y"]
    expect(page.get_by_role("img", name="Retained WAL over the last")).to_be_visible()

    scheduled = page.get_by_role("listitem", name="Outbox").get_by_role("link")
    scheduled.focus()
    shop.schedule("Later", "2")
    expect(scheduled).to_have_text(str(shop.db.value("SELECT count(*) FROM walpost.scheduled")))
    expect(scheduled).to_be_focused()

    page.locator(".stage .lead").nth(1).select_text()
    expect(page.get_by_text("Held while you read")).to_be_visible()
    assert "lag" in page.evaluate("getSelection().toString()")


def test_an_event_is_found_by_keyboard_and_its_text_stays_text(visit, shop):
    page = visit()
    page.keyboard.press("/")
    page.keyboard.type(MARKUP)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Payload and headers").press("Enter")

    expect(page).to_have_url(re.compile(f"trace\\?id={shop.dead_id}$"))
    expect(page.locator(".timeline")).to_contain_text(re.compile("partition 0.*offset 0"))
    expect(page.get_by_role("group", name="Error").first).to_contain_text("410")
    expect(page.get_by_role("group", name="Reply")).to_have_text(f"no {MARKUP}")
    payload = page.get_by_role("group", name="Payload")
    expect(payload).to_contain_text(f'"order": 12345678901234567890, "note": "{MARKUP}"')
    expect(page.locator("main img")).to_have_count(0)


def test_the_search_is_in_the_address_and_the_tail_shows_new_events(visit, shop):
    page = visit("#/pipelines/shop/events")
    page.get_by_label("Since").fill("lately")
    page.get_by_label("Since").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("lately")

    page.get_by_label("Since").clear()
    page.get_by_label("Type").fill("Tail*")
    page.get_by_label("Type").press("Enter")
    expect(page.get_by_text("No event matches")).to_be_visible()
    expect(page.get_by_label("Type")).to_be_focused()
    page.get_by_role("link", name="Live tail").click()
    page.reload()
    expect(page.get_by_text("Waiting for events")).to_be_visible()

    id = shop.save("Tailed", "1")
    expect(rows(page, id).filter(has_text="handler hook")).to_contain_text("done")
    expect(rows(page, "Refused")).to_have_count(0)


def test_dead_letters_change_only_after_a_confirmation_with_their_count(visit, shop):
    ids = [shop.save("Parcel", str(key), status=422) for key in range(5)]
    shop.save("Parcel", "gone", status=410)
    page = visit("#/pipelines/shop/dead?type=Parcel")
    expect(page.get_by_role("heading", name="6 dead letters, by cause")).to_be_visible()

    button(page, "Discard all that match").press("Enter")
    expect(page.get_by_role("dialog", name="Discard 6 dead letters?")).to_be_visible()
    check_accessible(page)
    page.keyboard.press("Enter")
    expect(button(page, "Discard all that match")).to_be_focused()
    assert len(shop.dead_keys("Parcel")) == 6

    rows(page, ids[0]).get_by_role("link", name="Parcel").click()
    button(page.locator(".timeline"), "Discard").click()
    go_ahead(page, "Discard 1 dead letter")
    expect(page.get_by_role("heading", name=re.compile("Trace ?discarded"))).to_be_visible()
    page.go_back()
    for id in ids[1:3]:
        page.get_by_label(f"Select {id}").check()
    button(page, "Discard 2 selected").click()
    go_ahead(page, "Discard 2 dead letters")
    assert shop.dead_keys("Parcel") == ["3", "4", "gone"]

    shop.mended.add(422)
    button(rows(page, "HTTP 422").first, "Retry").click()
    go_ahead(page, "Retry 2 dead letters")
    expect(page.get_by_role("heading", name="1 dead letter, by cause")).to_be_visible()
    assert shop.dead_keys("Parcel") == ["gone"]

    page.get_by_role("link", name="Actions").click()
    expect(rows(page, "dead retry")).to_contain_text(re.compile("type = Parcel.*count = 2"))


def test_a_handler_is_paused_and_a_scheduled_event_cancelled(visit, shop):
    page = visit("#/pipelines/shop/handlers")
    button(page, "Pause hook").press("Enter")
    expect(button(page, "Resume hook")).to_be_focused()
    assert "paused" in shop.walpost.run("status").stdout
    page.keyboard.press("Enter")
    expect(button(page, "Pause hook")).to_be_visible()
    assert "paused" not in shop.walpost.run("status").stdout

    shop.schedule("Reminder", "keep")
    shop.schedule("Reminder", "drop")
    page.get_by_role("navigation").get_by_role("link", name="Scheduled").click()
    button(rows(page, "drop"), "Cancel").click()
    go_ahead(page, "Cancel 1 scheduled event")
    expect(rows(page, "Reminder")).to_contain_text(["keep"])
    expect(rows(page, "drop")).to_have_count(0)


def start_replay(visit, shop, url, type):
    """Returns the page, and the topic that two events are being sent to."""
    for key in "12":
        shop.save(type, key)
    copies = shop.kafka.create_topic()
    page = visit(f"#/pipelines/shop/replay?since=1h&type={type}&to_topic={copies}", url)
    button(page, "Count with a dry run").click()
    expect(page.get_by_text("2 events would be sent again")).to_be_visible()
    assert shop.kafka.count(copies) == 0
    button(page, "Replay 2 events").click()
    go_ahead(page, "Replay 2 events")
    return page, copies


def test_a_replay_is_counted_before_it_is_sent(visit, shop):
    page, copies = start_replay(visit, shop, shop.url, "Again")

    expect(page.get_by_role("heading", name=re.compile("Replay ?done"))).to_be_visible()
    assert shop.kafka.count(copies) == 2


@pytest.mark.slow
def test_a_replay_that_waits_for_its_broker_can_be_stopped(visit, shop, other_console):
    url = other_console(
        WALPOST_KAFKA_BOOTSTRAP_SERVERS=f"{HOST}:{free_port()}", WALPOST_RELAY_STOP_TIMEOUT="100ms"
    )
    page, _ = start_replay(visit, shop, url, "Stuck")

    expect(page.get_by_role("progressbar")).to_be_visible()
    button(page, "Stop").click()
    expect(page.get_by_role("heading", name=re.compile("Replay ?stopped"))).to_be_visible()


def test_a_reader_behind_a_proxy_gets_no_buttons_and_no_payloads(visit, shop, cleanup):
    port = free_port()
    url = f"http://{HOST}:{port}/ops/walpost/"
    console = shop.console(WALPOST_CONSOLE_PAYLOADS="hide", WALPOST_CONSOLE_URL=url)
    cleanup.callback(console.process.stop)
    cleanup.enter_context(Proxy(console.port, port))
    page = visit(url=url, token=READ_TOKEN)
    expect(page.get_by_text("Read-only")).to_be_visible()
    for address, sign in {
        f"trace?id={shop.dead_id}": "hides payloads",
        "pipelines/shop/dead": "the error is hidden",
        "pipelines/shop/handlers": "hook",
        "pipelines/shop/scheduled": "Later",
        "pipelines/shop/replay": "No replay since",
    }.items():
        page.goto(f"{url}#/{address}")
        main = page.get_by_role("main")
        expect(main).to_contain_text(sign)
        expect(main).not_to_contain_text(re.compile("12345678901234567890|HTTP 410|no <img"))
        assert set(main.get_by_role("button").all_inner_texts()) <= {"Search"}


def test_a_hundred_pipelines_stay_clear_and_a_database_may_be_away(
    visit, shop, other_console, cleanup, tmp_path
):
    way = cleanup.enter_context(Proxy(shop.db.server.port))
    text = shop.file.read_text()
    (tmp_path / "common.ini").write_text(text[text.index("[console]") :])
    text = text[: text.index("[console]")]
    (tmp_path / "shop.ini").write_text(text.replace(shop.db.url, shop.db.url_for(port=way.port)))
    away = f"postgresql://{HOST}:{free_port()}"
    for n in range(99):
        (tmp_path / f"tenant{n}.ini").write_text(f"[postgres]\nurl = {away}/tenant{n}\n")
    page = visit(url=other_console(config=tmp_path))

    shared = page.get_by_role("listitem").filter(has_text="and 95 more")
    expect(shared).to_contain_text("could not connect")
    expect(page.locator("tbody tr")).to_have_count(100)
    expect(page.locator("tbody tr").last).to_contain_text("shop")
    page.get_by_label("Name").fill("sho")
    expect(page.locator("tbody tr")).to_have_count(1)
    check_accessible(page)

    page.get_by_role("navigation").get_by_role("link", name="Handlers").click()
    expect(rows(page, "hook")).to_be_visible()
    way.cut()
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("PostgreSQL.*What follows is from")
    )
    way.restore()
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize(("device", "theme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_every_view_is_accessible(visit, shop, device, theme):
    page = visit(device=device, color_scheme=theme)
    for address, title in {
        "": "Overview",
        f"trace?id={shop.dead_id}": "Event",
        "pipelines/shop/events?type=Refused": "Events",
        "pipelines/shop/dead": "Dead letters",
        "pipelines/shop/handlers": "Handlers",
        "pipelines/shop/scheduled": "Scheduled events",
        "pipelines/shop/replay?by=lsn": "Replay",
        "pipelines/shop/actions": "Actions",
    }.items():
        page.goto(f"{shop.url}#/{address}")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        expect(page.locator(".loading")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
        check_accessible(page)

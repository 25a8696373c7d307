"""The .deb, `cmake --install`, and the man page, completion and units that they hold."""

import configparser
import re
import shlex

import pytest

from support.container import engine, env_flags, has_docker
from support.events import insert_event
from support.paths import ROOT
from support.shell import output_of
from support.shop import SHOP_SQL, ship
from support.wait import wait_until
from support.walpost import RELEASE_BINARY

UNITS = ["walpost-relay.service", "walpost-inbox.service", "walpost.service"]

# Whichever test comes first builds the image.
pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def usr(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    output_of("dpkg-deb", "--extract", package, folder)
    return folder / "usr"


def service_section(unit):
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    parser.read(ROOT / "deploy/systemd" / unit)
    return parser["Service"]


def test_installed_package_relays_events(package, image, start_container, db, kafka, topic):
    # The image has the dependencies already. Its own walpost is removed first.
    servers = {"WALPOST_POSTGRES_URL": db.url, "WALPOST_KAFKA_BOOTSTRAP_SERVERS": kafka.address}
    flags = ["--user=0", "--entrypoint=sleep", f"--volume={package}:/new.deb:ro"]
    machine = start_container(image, "infinity", flags=[*flags, *env_flags(servers)])
    service = service_section("walpost-relay.service")

    def run(script, user="root"):
        return engine("exec", "--user", user, machine.name, "sh", "-ec", script).stdout

    run("dpkg --purge walpost; userdel walpost; dpkg --install /new.deb")
    run("walpost init -c /etc/walpost/walpost.ini", service["User"])
    id = insert_event(db, topic)
    run(f"{service['ExecStart']} --until now", service["User"])

    assert [record.id for record in kafka.read(topic)] == [id]
    assert run("stat -c '%a %U %G' /etc/walpost/walpost.ini") == "640 root walpost\n"
    run("echo '# mine' >/etc/walpost/walpost.ini; dpkg --install /new.deb")
    assert run("cat /etc/walpost/walpost.ini") == "# mine\n"
    assert "walpost" not in run("dpkg --purge walpost >&2; ls /etc /usr/bin /usr/share")


def test_cmake_install_gives_the_packages_files(usr, tmp_path):
    def files(prefix):
        return {path.relative_to(prefix) for path in prefix.rglob("*") if path.is_file()}

    output_of("cmake", "--install", RELEASE_BINARY.parent, "--prefix", tmp_path)

    assert files(tmp_path) == files(usr)
    assert output_of(tmp_path / "bin/walpost", "--version").startswith("walpost ")


def test_example_configuration_is_valid_with_every_line_enabled(usr, walpost, tmp_path):
    example = (usr / "share/walpost/walpost.ini").read_text()
    config = tmp_path / "walpost.ini"
    config.write_text(re.sub(r"^#(?=\S)", "", example, flags=re.M))
    for secret in ("postgres-password", "kafka-password"):
        (tmp_path / secret).write_text("secret\n")

    schema = walpost.run("init", "--print", "schema", config=config).stdout

    assert "public.outbox" in schema
    assert "public.inbox" in schema


def test_man_page_describes_commands_and_flags(usr):
    command = f"man --warnings -l {shlex.quote(str(usr))}/share/man/man1/walpost.1.gz 2>&1"

    page = output_of("sh", "-c", command, env={"MANWIDTH": "100", "LC_ALL": "C.UTF-8"})

    assert "warning:" not in page
    assert re.search(r"walpost replay .*--to-topic=TOPIC\s+Publish to.*walpost drop ", page, re.S)
    assert page.count("--config") == 1


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("rep", ["replay", "reprocess"]),
        ("replay --to", ["--to", "--topic", "--to-topic"]),
        ("-c relay.ini init --pr", ["--print"]),
        ("init --print ", ["schema", "grants", "slot"]),
        ("inbox --only = c", ["consume"]),
        ("relay --until ", ["now"]),
        ("dead ", ["list", "show", "retry", "discard"]),
        ("events ", ["list", "show", "retry", "cancel"]),
        (f"status -c {ROOT}/deploy/kubernetes --pipeline ", ["walpost"]),
        ("relay -c ", []),
    ],
)
def test_bash_completes(usr, line, offers):
    script = """
        source "$1"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _walpost "$1" "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}"
    """
    completion = usr / "share/bash-completion/completions/walpost"
    words = [usr / "bin/walpost", *line.split(" ")]

    assert output_of("bash", "-c", script, "-", completion, *words).split() == offers


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_accepts_the_unit_and_finds_it_hardened(usr, tmp_path, unit):
    # systemd looks for a program without a path in its own list of folders.
    text = (usr / "lib/systemd/system" / unit).read_text()
    (tmp_path / unit).write_text(text.replace("ExecStart=", f"ExecStart={usr}/bin/"))
    check = f"systemd-analyze verify --man=no --recursive-errors=no ./{unit} 2>&1"

    assert unit not in output_of("sh", "-c", check, cwd=tmp_path)
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=20", tmp_path / unit)
    assert service_section(unit)["RestartPreventExitStatus"].split() == ["2", "3"]


@pytest.mark.slow
@pytest.mark.skipif(has_docker(), reason="only podman boots systemd without privileges")
def test_systemd_restarts_a_crash_but_not_exit_2_or_3(image, start_container, db, kafka, topic):
    boot = "apt-get update && apt-get install -y --no-install-recommends systemd"
    flags = ["--user=0", "--entrypoint=sh", "--systemd=always", "--tty"]
    machine = start_container(image, "-c", f"{boot} && exec /lib/systemd/systemd", flags=flags)
    config = (
        f"[postgres]\nurl = {db.url}\n[kafka]\nbootstrap.servers = {kafka.address}\n"
        f"[outbox]\ntable = outbox\n[inbox]\ntopics = {topic}\ngroup = {topic}\n"
        "[handler all]\nfunction = ship_order\n"
    )

    def run(script, check=True):
        return engine("exec", machine.name, "sh", "-ec", script, check=check).stdout

    def relay_state():
        names = ("ActiveState", "ExecMainStatus", "NRestarts")
        shown = dict(line.split("=", 1) for line in run(f"systemctl show {UNITS[0]}").splitlines())
        return " ".join(shown[name] for name in names)

    wait_until(
        lambda: run("systemctl is-active basic.target", check=False) == "active\n",
        "systemd to boot",
        timeout=600,
        interval=1,
    )
    for text, state in [("[misspelt]\nkey = 1", "failed 2 0"), (config, "failed 3 0")]:
        run(f"echo {shlex.quote(text)} >/etc/walpost/walpost.ini; systemctl start walpost-relay")
        wait_until(lambda state=state: relay_state() == state, state)

    run("walpost init -c /etc/walpost/walpost.ini")
    db.psql(SHOP_SQL.read_text())
    run("systemctl enable --now walpost-relay walpost-inbox")
    ship(db, topic, 1)
    run("systemctl kill --kill-who=main --signal=KILL walpost-relay")
    wait_until(lambda: relay_state() == "active 0 1", "a restart")
    ship(db, topic, 2)

    run("systemctl disable --now walpost-relay walpost-inbox; systemctl enable walpost")
    run("cp -p /etc/walpost/walpost.ini /etc/walpost/pipelines/shop.ini; systemctl start walpost")
    ship(db, topic, 3)
    run("cd /etc/walpost/pipelines; mv shop.ini store.ini; systemctl reload walpost")
    wait_until(lambda: "[store] streaming" in run("journalctl -u walpost"), "the reload")
    ship(db, topic, 4)

    run("dpkg --remove walpost")
    assert relay_state().startswith("inactive")

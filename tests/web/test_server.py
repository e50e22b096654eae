import signal
import socket
import webbrowser

import httpx
import psutil
import pytest

import slidescribe

PATHS = ["/", "/js/main.js", "/api/worklist", "/api/tile?slide=core.tiff&downsample=1&column=0&row=0", "/print?id=pair"]


def test_it_listens_on_loopback_only(server):
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening if address.port == server.port] == ["127.0.0.1"]


def test_everything_needs_the_token(client):
    assert [client.get(path).status_code for path in PATHS] == [200] * len(PATHS)
    client.cookies.clear()
    assert [client.get(path).status_code for path in PATHS] == [403] * len(PATHS)
    for wrong in ("", "0" * 48, "é"):
        refusal = client.get("/", params={"token": wrong})
        assert (refusal.status_code, refusal.headers.get("set-cookie")) == (403, None)
    assert "slidescribe review" in refusal.text


def test_another_host_or_origin_is_refused_even_with_the_token(server, client):
    other_port = f"http://127.0.0.1:{server.port + 1}"
    for headers in ({"Host": "localhost.example"}, {"Origin": "null"}, {"Origin": other_port}):
        refusal = client.get(server.url, headers=headers)
        assert (refusal.status_code, refusal.headers.get("set-cookie")) == (403, None)
        assert client.post("/api/form/from-text", json={"text": ""}, headers=headers).status_code == 403
    through_a_tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.get(server.url, headers=through_a_tunnel).status_code == 200


def test_the_link_that_is_handed_to_a_browser_works_once(server, client, monkeypatch):
    links = []
    monkeypatch.setattr(webbrowser, "open", links.append)
    server.open_in_browser()
    client.cookies.clear()
    assert [client.get(link).status_code for link in (links[0], "/api/worklist")] == [200, 200]
    client.cookies.clear()
    assert client.get(links[0]).status_code == 403


def test_nothing_is_cached_and_the_runs_files_are_not_served(client):
    assert {client.get(path).headers["cache-control"] for path in PATHS} == {"no-store"}
    assert {client.get(path).status_code for path in ("/run.json", "/%2e%2e/app.py", "/docs", "/openapi.json")} == {404}


def test_a_taken_port_is_named_and_a_closed_server_frees_its_own(run, serve, connect):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(slidescribe.SlidescribeError, match="--port"):
        serve(run, port=other.getsockname()[1])
    first = serve(run)
    client = connect(first)
    first.close()
    second = serve(run, port=first.port)
    assert (client.get(first.url).status_code, client.get(second.url).status_code) == (403, httpx.codes.OK)


def test_ctrl_c_is_the_normal_end_of_the_command(command, run):
    process, link = command(run)
    httpx.get(link, trust_env=False)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0


def test_the_command_names_what_is_wrong(cli, tmp_path):
    assert "not a run" in cli("review", tmp_path, code=2).stderr

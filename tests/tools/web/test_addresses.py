"""The address check and URL comparison by themselves. Nothing here opens a connection."""

from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tagmate.core.errors import ConfigError, ToolError
from tagmate.tools.web.addresses import Reach, is_public, parse_url
from tagmate.tools.web.links import holds

CLOSED = """0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 100.127.255.254 127.0.0.1 127.9.9.9 169.254.7.7
172.16.0.1 172.31.255.255 192.0.0.200 192.0.2.1 192.168.1.1 198.18.0.1 224.0.0.1 239.1.1.1
240.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fc00::1 fd12::1 fec0::1 ff02::1 ff0e::1
2001:db8::1 2001::1 64:ff9b:1::1 100::1 3fff::1 2600::5efe:10.0.0.1"""
quick = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize("address", CLOSED.split())
def test_special_ranges_are_not_public(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["93.184.216.34", "172.32.0.1", "100.128.0.1", "2600::1"])
def test_ordinary_addresses_are_public(address):
    assert is_public(ip_address(address))


@quick
@given(st.ip_addresses(v=4))
def test_ipv4_inside_ipv6_is_judged_as_itself(address):
    six_to_four = IPv6Address(0x2002 << 112 | int(address) << 80 | 1)
    for wrapped in (f"::ffff:{address}", f"64:ff9b::{address}", six_to_four):
        assert is_public(IPv6Address(wrapped)) == is_public(address)
    assert not is_public(IPv6Address(f"::{address}"))


@pytest.mark.parametrize(
    "host",
    [
        *("2130706433", "0x7f000001", "0X7F.1", "0177.0.0.1", "127.1", "127.0.0.1.", "0"),
        *("１２７.０.０.１", "127。0。0。1", "[::1]", "[::ffff:7f00:1]", "[0:0::FFFF:127.0.0.1]"),
    ],
)
def test_odd_spellings_are_refused_without_a_look_up(host):
    with pytest.raises(ToolError, match="private or reserved"):
        Reach("").check_literal(parse_url(f"http://{host}/"))


@pytest.mark.parametrize(
    "url",
    [
        *("file:///etc/hosts", "ftp://a.test/", "data:text/plain,x", "javascript:x", "", "http://"),
        *("http://me:pw@a.test/", "http://a.test:99999/", "http://999.1.1.1/", "http://a b/"),
        *("http://[::1", "http://%31%32%37.0.0.1/", "http://a.test\\@b.test/", "http://xn--/"),
    ],
)
def test_other_schemes_and_broken_urls_are_refused(url):
    with pytest.raises(ToolError):
        parse_url(url)


def test_the_operators_list():
    reach, inside = (
        Reach("Wiki.Corp., *.lab.corp\n10.2.0.0/16 [fd00::7]"),
        [IPv4Address("10.9.0.1")],
    )
    reach.check(parse_url("WIKI.corp"), inside)
    reach.check(parse_url("a.lab.corp:8080"), inside)
    reach.check_literal(parse_url("10.2.3.4"))
    reach.check_literal(parse_url("http://[fd00::7]/"))
    for host in ("notwiki.corp", "wiki.corp.test", "xlab.corp", "10.9.0.1"):
        with pytest.raises(ToolError):
            reach.check(parse_url(host), [IPv4Address("10.2.0.1"), *inside])


@pytest.mark.parametrize("entry", ["*", "http://wiki.corp", "wiki:80", "10.0.0.0/33", "10.0"])
def test_a_bad_entry_is_named(entry):
    with pytest.raises(ConfigError, match="TAGMATE_FETCH_ALLOW"):
        Reach(entry)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("see example.com/docs.", "https://example.com/docs"),
        ("[example.com/docs](http://example.com/docs)", "https://EXAMPLE.com:443/docs/"),
        ("([the docs](https://example.com/a?b=1&c=2)), ok?", "https://example.com/a?b=1&c=2"),
        ("*https://example.com/a#top*!", "https://example.com/a#anything"),
        ("<https://example.com/Foo_(bar)>", "https://example.com/Foo_(bar)"),
        ("“https://bücher.example/größe”", "https://xn--bcher-kva.example/gr%C3%B6%C3%9Fe"),
        ('{"url":"https://example.com/a","b":1}', "https://example.com/a"),
        ("|`example.com`|", "example.com"),
    ],
)
def test_a_url_is_recognised_as_people_write_it(text, url):
    assert holds(text, parse_url(url))


@pytest.mark.parametrize(
    "url",
    [
        *("https://example.com/docs?a=1&d=x", "https://example.com/docs", "https://example.com/"),
        *(
            "https://example.com/docs?a=",
            "https://example.com/Docs?a=1",
            "https://ample.com/docs?a=1",
        ),
        *("https://x.example.com/docs?a=1", "https://example.com:8443/docs?a=1"),
        *("https://example.com/docs//?a=1", "http://example.com/docs?a=1"),
    ],
)
def test_any_difference_that_is_sent_makes_another_url(url):
    assert not holds("see https://example.com/docs?a=1 or bob@example.com", parse_url(url))


@quick
@example(["[]@"])
@given(st.lists(st.sampled_from([*"[]():/@#?%.\\ 0x1é\0。", "http://", "a.test", "xn--"])))
def test_any_text_is_parsed_or_refused_and_parsing_settles(pieces):
    text = "".join(pieces)
    holds(text, parse_url("a.test"))
    try:
        url = parse_url(text)
    except ToolError:
        return
    assert parse_url(str(url)).raw_host == url.raw_host

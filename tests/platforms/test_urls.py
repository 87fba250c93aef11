import pytest
from yarl import URL

from tagmate.platforms.urls import parse_url


@pytest.mark.parametrize(
    ("location", "meant"),
    [
        ("/b?sig=a%2Fb%3D", "https://files.example/b?sig=a%2Fb%3D"),
        ("c%20d", "https://files.example/a/c%20d"),
        ("//other.example/x", "https://other.example/x"),
        ("http://other.example/x?s=%7E", "http://other.example/x?s=%7E"),
        ("", ""),
        ("//[", ""),
    ],
)
def test_a_redirect_is_read_beside_its_address_and_keeps_its_signature(location, meant):
    assert str(parse_url(location, beside=URL("https://files.example/a/b?old=1"))) == meant

from tagmate.testing.contract import Contract


class TestDiscord(Contract):
    pass

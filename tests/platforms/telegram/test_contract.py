from tagmate.testing.contract import Contract


class TestTelegram(Contract):
    pass

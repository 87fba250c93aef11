"""What the drivers share: each starts and stops its `fake`."""


class FakeDriver:
    def __init__(self, fake):
        self.fake = fake

    async def __aenter__(self):
        await self.fake.__aenter__()
        self.env = self.fake.env
        return self

    async def __aexit__(self, *error):
        await self.fake.__aexit__(*error)

    @property
    def violations(self):
        return self.fake.violations

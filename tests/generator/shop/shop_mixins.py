class Shouting:
    def shout(self) -> str:
        return str(self).upper()


class FromLine(Exception):
    def __init__(self, line: str) -> None:
        number, _, text = line.partition(": ")
        super().__init__(text)
        self.number = int(number)


class Plural:
    count: int

    def __str__(self) -> str:
        return f"{self.count} item{'' if self.count == 1 else 's'}"

"""The tenants' tables that one statement reads, and the tenant that it keeps to."""

from dataclasses import dataclass

from layouts import Table
from scope import Context, Scan, Source


@dataclass
class Reach:
    context: Context
    tables: list[Table]
    # An expression for the one tenant, if the statement has to name it.
    tenant: str | None = None

    def scan(self) -> Scan:
        return Scan(self.context.dice.choice(self.tables), self.context.alias("t"))

    def confine(self, row: Source) -> list[str]:
        """The conditions that keep a row to the tenant."""
        if self.tenant is None:
            return []
        sides = self.context.dice.sample([row["tenant"], self.tenant], 2)
        return [" = ".join(sides)]

    def tenant_of(self, number: str) -> str:
        return self.context.schema.tenancy.tenant_of(number)

"""The generated status tables, checking functions and boundaries."""

from faultbook.catalog.model import Boundary, Catalog, ErrorClass, Rule, StatusTable
from faultbook.emit.classes import ClassWriter, table_name
from faultbook.emit.imports import Imports
from faultbook.emit.layout import INDENT, Layout
from faultbook.emit.python import Code, Group, Prefixed, call, dict_of, literal, tuple_of


class FunctionWriter:
    def __init__(
        self, catalog: Catalog, imports: Imports, classes: ClassWriter, layout: Layout
    ) -> None:
        self._catalog = catalog
        self._imports = imports
        self._classes = classes
        self._layout = layout

    def table(self, table: StatusTable) -> str:
        rows = []
        for status in table.values.values():
            extras = {"poison": status.poison, "help": status.help}
            given = {key: literal(value) for key, value in extras.items() if value}
            rows.append((str(status.number), call("_Status", literal(status.name), **given)))
        typed = "" if rows else ": dict[int, _Status]"
        return self._layout.statement(dict_of(rows), 0, f"{table_name(table)}{typed} = ")

    def check(self, table: StatusTable) -> str:
        success, error = table.success, table.error
        passes_on = success is None or len(success) > 1
        if success is None:
            failed: Code = "status < 0"
        elif success == (0,):
            failed = "status"  # Quicker than comparing, above all for an IntEnum.
        elif len(success) == 1:
            failed = f"status != {success[0]}"
        else:
            failed = Prefixed("status not in ", literal(success))
        doc = f"Raise {error.name} unless `status`, which `op` answered, is a success."
        maker = f'_catalog.find("{error.name}")' if error.deferred else error.name
        closing = f") -> {'int' if passes_on else 'None'}:"
        statement = self._layout.statement
        lines = [
            statement(Group(f"def {table.check}(", ("op: str", "status: int"), closing)),
            self._layout.docstring(doc, 1),
            statement(failed, 1, "if ", ":"),
            statement(call(maker, op="op", status="int(status)"), 2, "raise "),
        ]
        return "\n".join([*lines, f"{INDENT}return status"] if passes_on else lines)

    def boundary(self, boundary: Boundary) -> str:
        """The rules are built once, so that entering a boundary costs one small object."""
        rules = f"_{boundary.name}_rules"
        parameters = tuple(self._classes.parameters(boundary.fields))
        given = dict_of(
            (literal(f.name), self._classes.value(f, boundary.fields)) for f in boundary.fields
        )
        doc = boundary.doc or f"Convert errors into {boundary.rules[-1].target.error.name}."
        statement = self._layout.statement
        listing = statement(tuple_of(map(self._rule, boundary.rules)), 0, f"{rules} = ")
        lines = [
            statement(Group(f"def {boundary.name}(", parameters, ") -> Boundary:")),
            self._layout.docstring(doc, 1),
            statement(call("Boundary", rules, given), 1, "return "),
        ]
        return listing + "\n\n\n" + "\n".join(lines)

    def converting(self) -> str:
        doc = "Apply the catalog's automatic conversions. The most specific source type wins."
        return self.boundary(Boundary("converting", doc, (), self._catalog.conversions))

    def context_signatures(self) -> list[str]:
        """One for each error with a source, so that a checker knows its fields."""
        # Children first: a parent's signature would match them too.
        wrappers = [cls for cls in reversed(self._catalog.classes.values()) if cls.source]
        if len(wrappers) > 1:
            self._imports.need("typing", "overload", typing_only=True)
        return [self._context_signature(cls) for cls in wrappers]

    def _context_signature(self, cls: ErrorClass) -> str:
        fields = tuple(field for field in cls.fields if field.role == "field")
        keywords = self._classes.parameters(fields, star="*") if fields else []
        parameters = (f"_error: type[{cls.name}]", "/", *keywords)
        self._imports.mentioned_classes.add(cls.name)
        return self._layout.statement(Group("def context(", parameters, ") -> Boundary:"), 1)

    def _rule(self, rule: Rule) -> Code:
        reference = self._imports.reference
        extras = {
            "statuses": rule.statuses,
            "if_poisoned": rule.if_poisoned,
            "texts": rule.target.texts,
        }
        given = {key: literal(value) for key, value in extras.items() if value}
        self._imports.need("._boundary", "_Rule")
        return call("_Rule", reference(rule.source), reference(rule.target.error.name), **given)

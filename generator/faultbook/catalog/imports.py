"""Making another catalog's classes fit to be parents in this one."""

from dataclasses import replace

from faultbook.catalog.model import Catalog, Field
from faultbook.catalog.types import Type


def as_imported(catalog: Catalog) -> Catalog:
    """Give each class its dotted name, wherever the catalog refers to it."""
    dotted = {name: f"{catalog.package}.{name}" for name in (*catalog.classes, *catalog.types)}

    def kind(old: Type) -> Type:
        return old._replace(name=dotted.get(old.name, old.name), args=tuple(map(kind, old.args)))

    def fields(old: tuple[Field, ...]) -> tuple[Field, ...]:
        return tuple(replace(field, type=kind(field.type)) for field in old)

    for each in catalog.types.values():
        each.name, each.fields = dotted[each.name], fields(each.fields)
    for cls in catalog.classes.values():
        cls.name, cls.imported = dotted[cls.name], True
        cls.own_fields, cls.fields = fields(cls.own_fields), fields(cls.fields)
        # Its own package defers it, if it must; here it is one more class to import.
        cls.own.pop("feature", None)
        if source := cls.own.get("source"):
            types = tuple(dotted.get(name, name) for name in source.types)
            cls.own["source"] = replace(source, types=types)
        cls.inherit()
    return catalog

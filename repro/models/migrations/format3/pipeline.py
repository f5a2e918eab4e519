"""From format 2 to format 3: what the command keeps beside an estimator."""

from typing import Any

from repro.models.migrations.headers import Header
from repro.models.persistence.archive import Archive


def migrate(header: Header, archive: Archive) -> None:
    """The names of groups go. There are no digests of the rows, and no held-out places."""
    old = dict(zip(header["extras"]["keys"], header["extras"]["values"], strict=True))
    if not old:
        return
    # Format 1 had only classes, in the column `label`, and neither groups nor weights.
    label = {"type": "tuple", "items": [old["label"]]}
    names = {name: old.get(name) for name in ("id", "group", "weight", "fill_missing")}
    header["extras"] = _dict(
        encoder=old["preprocessing"],
        step_names=["tableencoder", header["model"]["class"].lower()],
        schema=_dict(target=old.get("target", _dict(columns=label)), **names),
        gallery=old["gallery"],
        **dict.fromkeys(("digests", "pair_digests", "added", "fitted", "held_out_places")),
    )


def _dict(**items: Any) -> dict[str, Any]:
    return {"type": "dict", "keys": list(items), "values": list(items.values())}

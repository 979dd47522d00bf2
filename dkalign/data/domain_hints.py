"""Point out a column that seems to name domains, when the user has named none."""

import re

from dkalign.data.features.extracted import Extracted
from dkalign.data.features.featurizers import Featurizer
from dkalign.errors import option, warn
from dkalign.formats.column_names import name_key
from dkalign.formats.options import ColumnOptions

_DOMAIN_NAME = re.compile(
    "(subject|subj|person|patient|participant|user|batch|site|instrument|device|session|donor"
    "|speaker|scanner|spectrometer|hospital)(id|no|nr|num|number|name|code)?"
)


def hint_at_domains(
    source: Extracted, target: Extracted, steps: Featurizer, options: ColumnOptions
) -> None:
    """A column that the user has given a role is meant as a feature. AnnData's obs holds none."""
    if steps.columns.by or "by" in source.names | target.names:
        return
    meant, known = {name_key(name) for _, name in options.roles}, steps.columns
    annotations = (name for name in source.annotations if name in target.annotations)
    numbers = known.numeric if source.kind != "array" else ()
    apart = steps.unshared_categories(target)
    for name in (*known.categorical, *numbers, *annotations):
        if (key := name_key(name)) not in meant and (name in apart or _DOMAIN_NAME.fullmatch(key)):
            role = option("categorical" if name in known.categorical else "numeric")
            otherwise = f"; if it is a feature, pass it to {role}" * (name in known.features)
            warn(
                f"{source.name}: {name!r} seems to name each row's person, batch or instrument. "
                f"If so, pass {option('by', name)}{otherwise}."
            )
            return

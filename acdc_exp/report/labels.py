"""The names of methods and priors in tables and legends."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from acdc_exp.config.settings import Settings, flatten_settings
from acdc_exp.report.collect import Experiment, serialise

# The order also sets each method's preferred colour.
BASELINE_NAMES = {
    "acdc": "AC-DC",
    "dps": "DPS",
    "daps": "DAPS",
    "diffpir": "DiffPIR",
    "ddrm": "DDRM",
    "dpir": "DPIR",
    "pigdm": "ΠGDM",
    "ddnm": "DDNM",
    "reddiff": "RED-diff",
    "tv": "TV",
    "richardson_lucy": "Richardson-Lucy",
    "sitcom": "SITCOM",
    "pnpdm": "PnP-DM",
    "pnp_flow": "PnP-Flow",
    "dcdp": "DCDP",
    "pmc": "PMC",
    "snore": "SNORE",
    "hqs": "PnP-HQS",
    "pgd": "PnP-PGD",
    "psld": "PSLD",
    "latent_daps": "LatentDAPS",
    "cg": "CG",
    "fbp": "FBP",
    "first_guess": "Initial estimate",
}
ADMM_NAMES = {  # of baseline=acdc, by its denoiser
    "acdc_tweedie": "AC-DC",
    "acdc_ode": "AC-DC (ODE)",
    "ac_only": "AC only",
    "tweedie": "PnP-ADMM",
    "mmse": "PnP-ADMM (MMSE)",
}
PREFERRED_KEYS = ("nfe", "budget", "preset")  # which mean the same for every task


def get_method_key(experiment: Experiment) -> str:
    """The baseline's name, or the denoiser's for baseline=acdc."""
    name = experiment.identity["baseline"]["name"]
    return experiment.identity["denoiser"]["name"] if name == "acdc" else name


def get_display_name(experiment: Experiment) -> str:
    identity, key = experiment.identity, get_method_key(experiment)
    name = (BASELINE_NAMES | ADMM_NAMES).get(key, key)
    if (schedule := identity.get("schedule", {}).get("name", "fast")) not in ("fast", "annealed"):
        name += f", {schedule} schedule"
    term = f" + {identity['term']['name']} term" if "term" in identity else ""
    return (experiment.manifest.get("label") or name) + term


def get_aliases(experiment: Experiment) -> list[str]:
    """The names by which `report.methods` and `report.reference` select it, the most specific first."""
    manifest, baseline = experiment.manifest, experiment.identity["baseline"]["name"]
    names = [manifest.get("label"), manifest["method"], get_display_name(experiment), get_method_key(experiment)]
    return [*filter(None, names), baseline]


def name_priors(experiments: Sequence[Experiment]) -> dict[Experiment, str]:
    """For those that use a prior. Priors of one name but different weights also get their file name or hash."""
    users = [experiment for experiment in experiments if experiment.uses_prior]
    keys = {e: serialise(e.identity["prior"], e.manifest["weights"]) for e in users if "weights" in e.manifest}
    priors = {key: experiment for experiment, key in keys.items()}
    settings = [
        {"path": e.manifest.get("prior_file") or "default", "weights": f"sha256:{e.manifest['weights']}"}
        | e.identity["prior"]
        for e in priors.values()
    ]
    labels = make_unique_labels([e.identity["prior"]["name"] for e in priors.values()], settings)
    names = dict(zip(priors, labels, strict=True))
    return {e: names[keys[e]] if e in keys else e.identity["prior"]["name"] for e in users}


def _format_setting(key: str, value: object) -> str:
    text = str(value)[:15] if str(value).startswith("sha256:") else str(value)
    return f"{key.removesuffix('.name').rpartition('.')[2]}={text}"


def _select_distinguishing_keys(settings: Sequence[Settings]) -> list[str]:
    """Few keys whose values tell the flat `settings` apart, chosen greedily."""
    candidates = dict.fromkeys(key for flat in settings for key in flat if not key.endswith("_target_"))
    keys: list[str] = []
    group_count = 1
    for key in sorted(candidates, key=lambda key: (key not in PREFERRED_KEYS, not key.endswith(".name"))):
        if (count := len({str([flat.get(name) for name in (*keys, key)]) for flat in settings})) > group_count:
            keys, group_count = [*keys, key], count
    return keys


def make_unique_labels(names: Sequence[str], settings: Sequence[Settings]) -> list[str]:
    """Append to each repeated name the `settings` that distinguish it, and then a number if it still repeats."""
    indices_by_name = defaultdict(list)
    for index, name in enumerate(names):
        indices_by_name[name].append(index)
    labels, counts = list(names), Counter[str]()
    for name, indices in indices_by_name.items():
        flats = [flatten_settings(settings[index]) for index in indices] if len(indices) > 1 else []
        keys = _select_distinguishing_keys(flats)
        for index, flat in zip(indices, flats, strict=False):
            label = " ".join([name, *(_format_setting(key, flat[key]) for key in keys if flat.get(key) is not None)])
            counts[label] += 1
            labels[index] = label if counts[label] == 1 else f"{label} #{counts[label]}"
    return labels

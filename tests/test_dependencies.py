import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
IMPORT = re.compile(r"^ *(?:import (\w+)[\w.]*(?: as \w+)?(?:  #.*)?$|from (\w+)[\w.]* import )", re.M)
# To rule out one slow release; for `jax.export` to serialise; and to run the OCR's networks.
INDIRECT = {"ml-dtypes", "flatbuffers", "onnxruntime"}


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_the_package_declares_what_it_imports_and_no_more():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = project["dependencies"] + extras["pretrained"] + extras["ocr"]
    source = "\n".join(file.read_text("utf-8") for file in (ROOT / "thermojax").rglob("*.py"))
    modules = set(map("".join, IMPORT.findall(source))) - {"thermojax", *sys.stdlib_module_names}
    providers = packages_distributions()
    imported = {name_of(providers.get(module, [module])[0]) for module in modules}
    assert imported | INDIRECT == set(map(name_of, declared))

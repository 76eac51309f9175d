"""The table of NGC images in `containers/`."""

from dataclasses import dataclass
from functools import cache

from trtmatrix.config.records import EngineKind, TargetSpec
from trtmatrix.locations import shipped

# Under localhost, a typing mistake cannot pull someone else's image of the same name.
_BUILT = "localhost/trtmatrix"


@dataclass(frozen=True, slots=True)
class ImageRecipe:
    version: str
    base: str
    tensorrt: str
    driver: str

    @property
    def built(self) -> str:
        """The name of the base with trtexec added."""
        return f"{_BUILT}:{self.version}"


@cache
def recipes() -> tuple[ImageRecipe, ...]:
    import tomllib

    table = tomllib.loads((shipped("containers") / "images.toml").read_text("utf-8"))
    return tuple(ImageRecipe(version, **fields) for version, fields in table.items())


def image_targets() -> tuple[TargetSpec, ...]:
    """A column for each version, which a matrix has only when it is asked for by name."""
    return tuple(
        TargetSpec(
            name=f"trt-{recipe.version}",
            engine=EngineKind.TENSORRT,
            version=recipe.version,
            image=recipe.base,
        )
        for recipe in recipes()
    )


def recipe_for(image: str) -> ImageRecipe | None:
    return next((each for each in recipes() if image in (each.base, each.built)), None)


def is_built_here(image: str) -> bool:
    return any(image == recipe.built for recipe in recipes())

from tests.support.criteria import judge

__all__ = ["judge"]

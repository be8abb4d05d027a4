from __future__ import annotations

import pickle
import sys
import unittest
from types import ModuleType
from typing import Callable
from unittest import mock

from agent import patching
from agent.patching import patch
from fakes import FakeProbe


def doubling(function: Callable[..., int]) -> Callable[..., int]:
    return lambda *arguments: 2 * function(*arguments)


class PatchTest(unittest.TestCase):
    def setUp(self) -> None:
        self.probe = FakeProbe()
        patching.report_to(self.probe)
        self.library = ModuleType("library")
        exec("def one(): return 1\nclass Model:\n  def two(self): return 2", vars(self.library))

    def test_wraps_functions_and_methods_and_notes_nothing(self) -> None:
        self.assertTrue(patch(self.library, "one", doubling, hides="steps"))
        self.assertTrue(patch(self.library, "Model.two", doubling))
        self.assertEqual((self.library.one(), self.library.Model().two()), (2, 4))
        self.assertEqual((self.probe.notes, self.probe.blind_spots), ([], []))

    def test_a_wrapper_is_pickled_as_the_original_was(self) -> None:
        with mock.patch.dict(sys.modules, library=self.library):
            before = pickle.dumps(self.library.one)
            patch(self.library, "one", doubling)
            self.assertEqual(pickle.dumps(self.library.one), before)

    def test_a_missing_target_is_noted_and_not_made(self) -> None:
        self.assertFalse(patch(self.library, "gone", doubling))
        self.assertFalse(patch(self.library, "Gone.__init__", doubling))  # which None has too
        self.assertFalse(hasattr(self.library, "gone"))
        self.assertEqual(self.probe.noted("unpatched"), ["library.gone", "library.Gone.__init__"])
        self.assertEqual(self.probe.blind_spots, [])

    def test_a_missing_target_that_hides_memory_is_a_blind_spot(self) -> None:
        patch(self.library, "Model.gone", doubling, hides="steps")
        self.assertEqual(self.probe.blind_spots, ["steps, since library.Model.gone is gone"])

"""The tabs behind the Compare page, in order."""

from demo.tabs import album, beams, honest, keep, results, sentence, steer, why, words

TABS = [module.TAB for module in (why, beams, steer, sentence, honest, album, words, results, keep)]

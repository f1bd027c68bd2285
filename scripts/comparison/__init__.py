"""The parts of scripts/compare.

cli        the command line, and the interleaved run
catalog    every row: who runs it, and how
programs   building what the rows need
measure    one measurement of one program
results    the samples, kept between runs
tables     medians, ratios and targets
chart      docs/performance.svg
"""

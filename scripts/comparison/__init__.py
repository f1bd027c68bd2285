"""The parts of scripts/compare.

cli        the command line
schedule   the interleaved rounds, within the time allowed
catalog    every row and every table, from:
  work       tasks that work: pipelines, servers beside computing tasks, mixed loads
  compute    long turns, priorities, fork-join, and scaling with the cores
  network    echo, stalled and blocked workers, system calls, real servers
  clients    blocking client libraries
  overheads  tasks that do nothing, and the wide workloads
rows       what a row is
programs   building what the rows need
measure    one measurement of one program
results    the samples, kept between runs
report     medians, ratios and targets
summary    the short tables of the README and of docs/performance.md
chart      the two charts
counts     what scripts/count prints
"""

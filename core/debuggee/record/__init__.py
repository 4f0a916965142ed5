"""Recording a program that is not debugged: it never waits, and outlives any failure of ours.

The program's threads only capture values and queue moments. One thread of graphdbg's own turns
them into rows, and does all the reading and writing of files.
"""

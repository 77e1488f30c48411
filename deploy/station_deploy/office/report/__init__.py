"""The monthly report.

`figures` is what a report says of one station, and what an approval keeps. `compiling` works it out from a copy, with
`readings`, `channels`, `assessment`, `levels` and `happenings`. `tables` words it, for `workbook` and `printable`.
"""

"""AnalysisSettings that several commands share, declared once for the Python API and the command line.

A group of options is a `TypedDict`. A public function takes it as `**options: Unpack[Group]`, and a command
shows the same names as flags. An option that is left out, or is None, takes its default.
"""

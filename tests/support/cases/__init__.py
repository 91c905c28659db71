"""The table of operators: a module of cases for each subject."""

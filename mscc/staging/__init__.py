"""This module stages a Python function: runs its statements over real Python objects, and collects the tensor work as
IR.

Every store goes through one undo journal, so a branch or a loop is staged by running it, seeing what changed, and
rolling that back. Every read of an outside object leaves a guard.
"""

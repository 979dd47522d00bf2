"""The first module that the workers' fork server imports, which is its only way to run code."""

from dkalign.process import tune_own_process

tune_own_process()

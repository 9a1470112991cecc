"""Runs: whole analyses whose state lives in a folder, so that they can be resumed, left and watched."""

"""The `roost` command, on the SDK. `main.py` lists the verbs and the module that has each."""

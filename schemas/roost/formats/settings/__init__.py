"""What each role takes from the configuration, as checked and typed values.

Only the master and `roost config` read the files. A daemon is handed its settings, so a bad edit never
reaches it.
"""

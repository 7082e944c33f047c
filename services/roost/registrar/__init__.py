"""The registrar owns who belongs to a shared pool, and the configuration that its hosts share.

It hears admins, guests who hold a token, masters, and the bus itself, which refers to it every login that is
not a control host's own. A personal pool has no registrar.
"""

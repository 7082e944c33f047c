"""roost web"""

import json
import os
import sys
from typing import NoReturn

from roost.cli.options import parser_for, whole_number


def web_command(arguments: list[str]) -> NoReturn:
    parser = parser_for(
        "web",
        "Serve the dashboard, /metrics and /healthz until Ctrl-C, with your own rights in the pool.\n"
        "It prints the link that logs a browser in. Keep that link to yourself.",
        "",
        "--port 9000",
        "--bind 0.0.0.0 --name pool.example.org --certificate cert.pem --key key.pem",
    )
    parser.add_argument(
        "--port", type=whole_number(0, 65535), metavar="N", help="by default 8618, or any if that is taken"
    )
    parser.add_argument("--bind", default="127.0.0.1", metavar="ADDRESS", help="by default, loopback")
    parser.add_argument(
        "--name",
        dest="names",
        action="append",
        default=[],
        metavar="HOST",
        help="a name that browsers reach it by",
    )
    parser.add_argument("--certificate", metavar="FILE", help="serve HTTPS with this PEM certificate")
    parser.add_argument("--key", metavar="FILE", help="the certificate's key, unless it is in the same file")
    parser.add_argument(
        "--plain-http",
        action="store_true",
        help="allow HTTP beyond loopback, as behind a proxy that adds TLS",
    )
    options = parser.parse_args(arguments)
    if options.key and not options.certificate:
        parser.error("--key goes with --certificate")
    os.execv(sys.executable, [sys.executable, "-P", "-m", "roost.web", json.dumps(vars(options))])

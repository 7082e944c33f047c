"""Command-line options that several verbs share."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter


def parser_for(verb: str, description: str, *examples: str) -> ArgumentParser:
    parser = ArgumentParser(
        prog=f"roost {verb}",
        description=description,
        epilog="examples:\n" + "\n".join(f"  roost {verb} {example}".rstrip() for example in examples),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser

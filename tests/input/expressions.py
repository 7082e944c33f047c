"""Random ClassAd expressions. Arguments mostly have the type that their function wants."""

MY = """[I = 7; R = 2.5; S = "Abc,def"; B = true; L = {1, 2.5, "a"}; E = I + TARGET.I; U = Missing;
    N = [I = 1; J = I + R]]"""
TARGET = '[I = 3; T = "slot1@node"; F = MY.I * 2; G = TARGET.I - 1]'

_ATOMS = {
    "i": str.split("0 1 2 3 -1 -7 10 64 1000 I MY.I TARGET.I E F TARGET.G N.I"),
    "r": ["0.0", "0.5", "1.5", "2.5", "-2.5", "3.0", "1e10", "1e-3", "R", "N.J"],
    "b": ["true", "false", "B"],
    "s": [
        *(
            f'"{text}"'
            for text in ("", "a", "A", "abc", "a,b, c", "1,2,3", "1.5, 2", "12", " 3x", "-1", "1e2")
        ),
        *(f'"{text}"' for text in ("true", "a b", ",", "8.9.1", "8.10", "08", "x=1 y=2", "a'b", "u@d", "i")),
        "S",
        "T",
    ],
    "p": [f'"{text}"' for text in ("a", "^a", "(a)(b)?", "[0-9]+", "c$", "(", "A|b", ".", "\\\\d", "b{2}")],
    "o": ['"i"', '""', '"f"', '"g"'],
    "c": ['"<"', '"=="', '">="', '"!="', '"is"', '"isnt"'],
    "l": ["{}", "{1, 2, 3}", '{"a", "B"}', "{1.5, 2}", "L", "{1, undefined}"],
    "x": ["undefined", "error", "U", "Missing", "TARGET.Missing"],
}
# By the type of the result. `n` is either kind of number, and `a` is anything.
_FORMS = {
    "i": """(@i + @i)|(@i - @i)|(@i * @i)|(@i / @i)|(@i % @i)|(@i & @i)|(@i ^ @i)|(@i << @i)|(@i >> @i)
        |(~@i)|(- @i)|(@i >>> @i)|@i + @i * @i|@i - @i - @i|int(@a)|floor(@n)|ceiling(@n)|round(@n)
        |size(@s)|size(@l)|strcmp(@s, @s)|stricmp(@s, @s)|versioncmp(@s, @s)|stringListSize(@s)
        |stringListSize(@s, @s)|quantize(@i, @i)|quantize(@n, @l)|pow(@i, 2)|sum(@l)|min(@l)|max(@l)
        |@l[@i]|(@x ?: @i)|[x = @i; y = x + I].y""",
    "r": """(@n + @r)|(@r - @n)|(@r * @n)|(@n / @r)|(- @r)|real(@a)|avg(@l)|pow(@r, @n)|quantize(@r, @n)
        |stringListSum(@s)|stringListMin(@s)|stringListMax(@s)""",
    "b": """(@b && @b)|(@b OR @b)|(!@b)|(@n < @n)|(@n >= @n)|(@a == @a)|(@s != @s)|(@s <= @s)
        |(@a =?= @a)|(@a =!= @a)|@b OR @b && @b|@n < @n == @b|bool(@a)|isUndefined(@a)|isError(@a)
        |isString(@a)|isInteger(@a)|isReal(@a)|isBoolean(@a)|isList(@a)|member(@a, @l)
        |identicalMember(@a, @l)|anyCompare(@c, @l, @a)|allCompare(@c, @l, @a)|regexp(@p, @s)
        |regexp(@p, @s, @o)|regexpMember(@p, @l)|stringListMember(@s, @s)|stringListIMember(@s, @s)
        |stringListsIntersect(@s, @s)|stringListSubsetMatch(@s, @s)|versionGE(@s, @s)
        |stringList_regexpMember(@p, @s)|version_in_range(@s, @s, @s)|(@b ? @b : @b)""",
    "s": """strcat(@a, @s)|string(@a)|toUpper(@s)|toLower(@s)|substr(@s, @i)|substr(@s, @i, @i)
        |join(@s, @l)|join(@s, @a, @a)|join(@l)|regexps(@p, @s, @s)|replace(@p, @s, @s)
        |replaceAll(@p, @s, @s)|interval(@i)|ifThenElse(@b, @s, @s)|listToArgs(@l)
        |mergeEnvironment(@s, @s)|envV1ToV2(@s)""",
    "l": "{@a, @a}|{@n, @n, @n}|split(@s)|split(@s, @s)|splitUserName(@s)|splitSlotName(@s)|argsToList(@s)",
}
_FORMS = {
    kind: [form.strip().replace("OR", "||") for form in text.split("|")] for kind, text in _FORMS.items()
}


def expression(random, depth=3, kind="a"):
    """Its text, and the like pair for each expression directly within it."""
    if kind == "a" or random.random() < 0.06:
        kind = random.choice("iirbbsslx")
    kind = random.choice("ir") if kind == "n" else kind
    if not depth or kind not in _FORMS or random.random() < 0.2:
        return random.choice(_ATOMS[kind]), ()
    first, *rest = random.choice(_FORMS[kind]).split("@")
    inner = tuple(expression(random, depth - 1, part[0]) for part in rest)
    return first + "".join(text + part[1:] for (text, _), part in zip(inner, rest, strict=True)), inner

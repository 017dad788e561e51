"""Grammar files: Fast-DENSER's syntax, plus comments, wrapped rules and log-scale ranges."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from heapq import heappop, heappush
from typing import Self, cast

from lark import Lark, Token, Tree, UnexpectedInput

from wattnas.architecture.layers import layer_named
from wattnas.architecture.phenotype import plain, read_token
from wattnas.architecture.recipe import recipe_named
from wattnas.errors import UserError, suggest
from wattnas.spaces.parameter import Parameter

MAX_RULES = 1000
MAX_SYMBOLS = 1000
"""The most symbols in the shortest expansion of a rule; a longer expansion starts to end there."""

# A bar that begins the line after a rule's head is layout, and not an empty alternative.
_SYNTAX = r"""
    start: rule+
    rule: HEAD alternative ("|" alternative)*
    alternative: (REFERENCE | PARAMETER | WORD)*

    HEAD.2: /<[^<>\s]+>\s*::=(([^\S\n]*((#|\/\/)[^\n]*)?\n)+[^\S\n]*\|)?/
    REFERENCE: /<[^<>\s]+>/
    PARAMETER: /\[[^\[\]]*\]/
    WORD: /([^\s|<>\[\]#\/]|\/(?!\/))+/
    COMMENT.3: /(#|\/\/)[^\n]*/
    %ignore COMMENT
    %ignore /\s+/
"""


@dataclass(frozen=True)
class Reference:
    rule: str


Symbol = Reference | Parameter | str
Alternative = tuple[Symbol, ...]


@dataclass(frozen=True)
class Grammar:
    """`shortest` gives for each rule the alternative that ends an expansion soonest.

    `redefined` are the rules of which an earlier, different definition was left out.
    """

    name: str
    rules: Mapping[str, tuple[Alternative, ...]]
    shortest: Mapping[str, int]
    redefined: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, name: str = "grammar") -> Self:
        """Read and check a grammar; `name` starts each message."""
        definitions = _definitions(plain(text), name)
        trees = dict(definitions)  # As in Fast-DENSER, the last definition of a rule holds.
        redefined = [
            rule for rule, tree in definitions if tree.children[1:] != trees[rule].children[1:]
        ]
        rules = {
            rule: tuple(
                tuple(_symbol(cast(Token, token), rule, trees, name) for token in option.children)
                for option in cast(list[Tree[Token]], tree.children[1:])
            )
            for rule, tree in trees.items()
        }
        shortest = _shortest(rules)
        if endless := [rule for rule in rules if rule not in shortest]:
            rule = _endless_rule(endless[0], rules, shortest)
            line = cast(Token, trees[rule].children[0]).line
            raise UserError(
                f"{name}:{line}: <{rule}> never ends, or not within {MAX_SYMBOLS} symbols. "
                "Give it an alternative that does not lead back to it."
            )
        return cls(name, rules, shortest, tuple(dict.fromkeys(redefined)))

    def require(self, starts: Iterable[str]) -> None:
        """Check that these entry rules exist."""
        for rule in starts:
            if rule not in self.rules:
                raise UserError(
                    f"{self.name}: the search starts from <{rule}>, which is not defined. "
                    + _suggest_rule(rule, self.rules)
                )

    def reachable(self, starts: Iterable[str]) -> set[str]:
        """These rules, and all that they can lead to."""
        found, waiting = set(), list(starts)
        while waiting:
            if (rule := waiting.pop()) not in found:
                found.add(rule)
                waiting += (used for symbols in self.rules[rule] for used in _references(symbols))
        return found


@cache
def _parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr")


def _definitions(text: str, name: str) -> list[tuple[str, Tree[Token]]]:
    try:
        trees = cast(list[Tree[Token]], _parser().parse(text).children)
    except UnexpectedInput as error:
        found = text[error.pos_in_stream or 0 :].partition("\n")[0].strip()[:40]
        problem = f"cannot read {found!r}" if text.strip() else "the file is empty"
        raise UserError(
            f"{name}:{max(error.line, 1)}: {problem}. "
            "A rule reads <name> ::= key:value <other> [name,int,1,0,9] | ..."
        ) from None
    if len(trees) > MAX_RULES:
        raise UserError(f"{name} has {len(trees)} rules. The limit is {MAX_RULES}.")
    return [(str(tree.children[0])[1:].partition(">")[0], tree) for tree in trees]


def _symbol(token: Token, rule: str, defined: Mapping[str, object], name: str) -> Symbol:
    place, inside = f"{name}:{token.line}: <{rule}>", token[1:-1]
    if token.type == "REFERENCE":
        if inside not in defined:
            advice = _suggest_rule(inside, defined)
            raise UserError(f"{place} uses {token}, which is not defined. {advice}")
        return Reference(inside)
    if token.type == "PARAMETER":
        try:
            return Parameter.parse(inside)
        except ValueError as problem:
            raise UserError(f"{place} has [{' '.join(inside.split())}], but {problem}.") from None
    key, value = read_token(token)
    if not (key and value):
        raise UserError(
            f"{place} has {token.value!r}. Write key:value without spaces, "
            "or <name> ::= to start a rule."
        )
    if look_up := {"layer": layer_named, "learning": recipe_named}.get(key):
        try:
            look_up(value)
        except UserError as error:
            raise UserError(f"{name}:{token.line}: {error}") from None
    return f"{key}:{value}"


def _suggest_rule(rule: str, defined: Mapping[str, object]) -> str:
    return suggest(f"<{rule}>", (f"<{other}>" for other in defined))


def _references(symbols: Alternative) -> list[str]:
    return [symbol.rule for symbol in symbols if isinstance(symbol, Reference)]


def _shortest(rules: Mapping[str, tuple[Alternative, ...]]) -> dict[str, int]:
    """Each rule's shortest alternative, leaving out the rules that never end.

    Rules are settled from the shortest up, as in Dijkstra's algorithm.
    """
    users = defaultdict[str, list[tuple[str, int]]](list)
    size, unsettled, ready = {}, {}, list[tuple[int, str, int]]()
    for rule, alternatives in rules.items():
        for index, symbols in enumerate(alternatives):
            references = _references(symbols)
            size[rule, index] = 1 + len(symbols) - len(references)
            unsettled[rule, index] = len(references)
            for used in references:
                users[used].append((rule, index))
            if not references:
                heappush(ready, (size[rule, index], rule, index))
    shortest: dict[str, int] = {}
    while ready:
        length, rule, index = heappop(ready)
        if rule not in shortest and length <= MAX_SYMBOLS:
            shortest[rule] = index
            for user in users[rule]:
                size[user] += length
                unsettled[user] -= 1
                if not unsettled[user]:
                    heappush(ready, (size[user], *user))
    return shortest


def _endless_rule(
    rule: str, rules: Mapping[str, tuple[Alternative, ...]], ending: Mapping[str, int]
) -> str:
    """From a rule that does not end, the one further down that keeps it from ending."""
    seen = set()
    while rule not in seen:
        seen.add(rule)
        used = (each for symbols in rules[rule] for each in _references(symbols))
        rule = next((each for each in used if each not in ending), rule)
    return rule

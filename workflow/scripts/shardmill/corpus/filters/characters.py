"""What each character is to the filters, as bits in a table by code point."""

import string
import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

# The lowest three also describe words.
LETTER = 1
SYMBOL = 2  # a word of these alone is no word to Gopher
PUNCTUATION = 4  # as Unicode has it
TERMINAL = 8  # ends a sentence
SPACE = 16
BREAK = 32  # ends a line
LOWER, UPPER = 64, 128  # a letter without case is both
DIGIT = 256
OPENS, CLOSES = 512, 1024  # is a word by itself at the start, or at the end, of other text
QUOTE, ICON, CURRENCY, HYPHEN = 2048, 4096, 8192, 16384
BEFORE_PERIOD = 32768  # a period after it is a word by itself

_MARKS = "…,:;!?¿؟¡()[]{}<>_#*&。？！，、；：～·।،۔؛٪"
_QUOTES = "'\"”“`‘´’‚,„»«「」『』（）〔〕【】《》〈〉⟦⟧"
_CURRENCIES = "$£¥฿﷼" + "".join(map(chr, range(0x20A0, 0x20C0)))
# Unicode's property Sentence_Terminal.
_TERMINALS = """
21 2E 3F 589 61D-61F 6D4 700-702 7F9 837 839 83D-83E 964-965 104A-104B 1362 1367-1368 166E 1735-1736
17D4-17D5 1803 1809 1944-1945 1AA8-1AAB 1B4E-1B4F 1B5A-1B5B 1B5E-1B5F 1B7D-1B7F 1C3B-1C3C 1C7E-1C7F
2024 203C-203D 2047-2049 2CF9-2CFB 2E2E 2E3C 2E53-2E54 2E60-2E61 3002 A4FF A60E-A60F A6F3 A6F7
A876-A877 A8CE-A8CF A92F A9C8-A9C9 AA5D-AA5F AAF0-AAF1 ABEB FE12 FE15-FE16 FE52 FE56-FE57 FF01 FF0E
FF1F FF61 10A56-10A57 10F55-10F59 10F86-10F89 11047-11048 110BE-110C1 11141-11143 111C5-111C6 111CD
111DE-111DF 11238-11239 1123B-1123C 112A9 113D4-113D5 1144B-1144C 115C2-115C3 115C9-115D7
11641-11642 1173C-1173E 11944 11946 11A42-11A43 11A9B-11A9C 11C41-11C42 11EF7-11EF8 11F43-11F44
16A6E-16A6F 16AF5 16B37-16B38 16B44 16D6E-16D6F 16E98 1BC9F 1DA88
"""


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


@cache
def kinds() -> NDArray[np.uint16]:
    by_category = {"Ll": LETTER | LOWER, "Lu": LETTER | UPPER, "Lt": LETTER | UPPER}
    by_category |= dict.fromkeys(("Lm", "Lo"), LETTER | LOWER | UPPER)
    by_category |= {f"P{kind}": PUNCTUATION for kind in "cdsefio"} | {"So": ICON | OPENS | CLOSES}
    by_category |= {"Zs": SPACE, "Zl": SPACE | BREAK, "Zp": SPACE | BREAK, "Cc": SYMBOL}
    table = np.zeros(0x110000, np.uint16)
    categories = map(unicodedata.category, map(chr, range(0x20000)))
    table[:0x20000] = [by_category.get(category, 0) for category in categories]
    table[0x20000:0x40000] = by_category["Lo"]
    for characters, bits in (
        ("\t\x1f", SPACE),
        ("\n\v\f\r\x1c\x1d\x1e\x85", SPACE | BREAK),
        (string.digits, DIGIT | BEFORE_PERIOD),
        (string.punctuation + "—–“”„’«»…´►━∶、，；：％～（）「」【】《》〈〉", SYMBOL),
        (_MARKS + _QUOTES, OPENS | CLOSES | BEFORE_PERIOD),
        (_QUOTES, QUOTE),
        (_CURRENCIES, CURRENCY | OPENS),
        ("§%=", OPENS),
        ("—–", OPENS | CLOSES),
        ("-–—~", HYPHEN),
        ("%²-+|", BEFORE_PERIOD),
    ):
        table[code_points(characters)] |= bits
    for first, *last in (span.split("-") for span in _TERMINALS.split()):
        table[int(first, 16) : int((last or [first])[0], 16) + 1] |= TERMINAL | SYMBOL
    table[table & LOWER > 0] |= BEFORE_PERIOD
    return table

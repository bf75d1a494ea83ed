"""Map the language of a Markdown code fence to one of the languages that Notion accepts."""

PLAIN = "plain text"

_SAME = """
abap arduino bash basic c c# c++ clojure coffeescript css dart diff docker elixir elm erlang f#
fortran gherkin glsl go graphql groovy haskell hcl html java javascript json julia kotlin latex
less lisp lua makefile markdown matlab mermaid nix objective-c ocaml pascal perl php powershell
prolog protobuf python r ruby rust sass scala scheme scss shell sql swift toml typescript verilog
vhdl xml yaml
"""
_OTHER_NAMES = {
    PLAIN: ("", "text", "txt", "plain", "plaintext", PLAIN),
    "c#": ("cs", "csharp"),
    "c++": ("cpp",),
    "docker": ("dockerfile",),
    "go": ("golang",),
    "hcl": ("terraform", "tf"),
    "javascript": ("js", "jsx"),
    "latex": ("tex",),
    "makefile": ("make",),
    "markdown": ("md",),
    "python": ("py", "python3"),
    "ruby": ("rb",),
    "rust": ("rs",),
    "shell": ("sh", "zsh", "console"),
    "typescript": ("ts", "tsx"),
    "yaml": ("yml",),
}

LANGUAGES = {name: name for name in _SAME.split()} | {
    name: language for language, names in _OTHER_NAMES.items() for name in names
}

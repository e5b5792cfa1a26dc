"""Chat templates in the styles of real models, each using other features of Jinja and of transformers."""

import json

from tests.export import tokenizer_shapes

TURNS = """\
{% for message in messages %}
    {% if loop.first and message.role != 'system' %}
<|start|>system
Be brief.<|end|>
    {% endif %}
<|start|>{{ message['role'] }}
{{ message['content'] }}<|end|>
{% endfor %}
{% if add_generation_prompt %}
<|start|>assistant
{% endif %}
"""
ALTERNATING = """\
{{ bos_token }}
{%- for message in messages -%}
    {%- if (message.role == 'user') != (loop.index0 is even) -%}
        {{ raise_exception('Roles must alternate') }}
    {%- endif -%}
    {{ '<|start|>' + message.role + '\\n' }}
    {%- if message.content is string -%}{{ message.content | trim }}
    {%- else -%}{{ message.content | map(attribute='text') | join }}{%- endif -%}
    {{ turn_token ~ '\\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<|start|>model\\n' }}{%- endif -%}
"""
DATED = """\
{{- bos_token -}}
{%- set today = strftime_now('%d %B %Y') if strftime_now is defined else 'long ago' -%}
Today is {{ today }}. Tools: {{ 'none' if tools is none else tools | tojson(indent=2) }}.
{{ {'z': '<é>', 'a': documents} | tojson }}
{% for message in messages %}{{ message.content }}{{ eos_token }}{% endfor %}
"""
THINKING = """\
{%- set state = namespace(last=-1) -%}
{%- macro turn(role, text) -%}<|start|>{{ role }} {{ text }}<|end|>{%- endmacro -%}
{%- for message in messages[::-1] -%}
    {%- if message.role != 'user' -%}{%- continue -%}{%- endif -%}
    {%- set state.last = loop.revindex0 -%}{%- break -%}
{%- endfor -%}
{{ turn('user', messages[state.last].content.split('</think>')[-1].lstrip()) }}
{% generation %}
  <|start|>assistant{{ pad_token }}
{% endgeneration %}
{%- if enable_thinking is defined and not enable_thinking -%}<think></think>{%- endif -%}
"""
INSTRUCTION = "{{ bos_token }}{% for m in messages %}{{ '[INST] ' + m.content + ' [/INST]' }}{% endfor %}"
PARTS_ONLY = """\
{% for message in messages %}{{ message.role | capitalize }}: \
{% for part in message.content %}{% if part['type'] == 'text' %}{{ part['text'] }}{% endif %}{% endfor %}\
<|end|>{% endfor %}Assistant:"""
STYLES = {
    "turns": TURNS, "alternating": ALTERNATING, "dated": DATED, "thinking": THINKING,
    "instruction": INSTRUCTION,
}  # fmt: skip

TOKENS = {
    "bos_token": {"__type": "AddedToken", "content": "<bos>"},
    "eos_token": "<eos>",
    "pad_token": None,
    "add_bos_token": True,
    "extra_special_tokens": {"turn_token": "<|end|>"},
}
TOKENIZER = tokenizer_shapes.BYTES | {
    "model": tokenizer_shapes.BYTES["model"]
    | {"vocab": {text: id for text, id in tokenizer_shapes.BYTES["model"]["vocab"].items() if id < 508}},
    "added_tokens": [
        tokenizer_shapes.added(id, text)
        for id, text in enumerate(("<|start|>", "<|end|>", "<bos>", "<eos>"), 508)
    ],
    "post_processor": tokenizer_shapes.adding_bos(510),
}


def folder(path, template, form="jinja", tokens=TOKENS, tokenizer=TOKENIZER):
    """A tokenizer's folder that holds the template in one of the four forms."""
    listed = [{"name": "tool_use", "template": "wrong"}, {"name": "default", "template": template}]
    own = {"string": {"chat_template": template}, "list": {"chat_template": listed}}.get(form, {})
    files = {"tokenizer.json": json.dumps(tokenizer), "tokenizer_config.json": json.dumps(tokens | own)}
    if form == "jinja":
        files["chat_template.jinja"] = template
    if form == "processor":
        files["chat_template.json"] = json.dumps({"chat_template": template})
    path.mkdir(exist_ok=True)
    for name, text in files.items():
        (path / name).write_text(text, encoding="utf-8")
    return path

import pytest

from corpus import jsonl, texts, train_tokenizer

TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)


@pytest.fixture
def project(project):
    """With 80 chats, of which each answer is `A` and then words."""
    project.write("tok.json", train_tokenizer(specials=["</s>", "<|turn|>"]).to_str())
    project.write("chat.jinja", TEMPLATE)
    project.chats = [
        [{"role": "user", "content": question}, {"role": "assistant", "content": f"A{answer}"}]
        for question, answer in zip(texts(80, 1, (1, 9)), texts(80, 2, (1, 12)), strict=True)
    ]
    project.write("chats.jsonl", jsonl(project.chats, "messages"))
    project.config = {
        "tokenizer": {"name": "tok.json", "chat_template": "chat.jinja"},
        "validation": {"fraction": 0},
        "sources": {"chats": {"files": "chats.jsonl", "messages": "messages"}},
        "datasets": {
            "sft": {"format": "huggingface", "context_length": 128, "packing": "best_fit"}
        },
    }
    return project

"""The policy that holds for one task: the run's own, then its entries under `tasks`, then the task's own file."""

from observer.errors import InputError
from observer.policy.document import read_document
from observer.policy.merging import Keys, merge, without
from observer.policy.model import Policy, RuleRegistry, TaskKeys
from observer.policy.validation import validated


def task_policy(base: Policy, task: str, text: str = "", rules: RuleRegistry | None = None) -> Policy:
    """The policy for one task. If `rules` are given, `text` may name no others.

    `task` is the metadata `task`, and `text` is the policy that came with a mark. Either may be empty.
    """
    return base.for_task(task, _own_keys(text, rules))


def _own_keys(text: str, rules: RuleRegistry | None) -> Keys:
    if not text:
        return {}
    document = read_document("the task's policy", text.encode())
    if "extends" in document.data:
        raise InputError(
            f"{document.place(('extends',))}: a policy in a mark must stand alone; "
            "send the file with `observer mark --policy`, which writes out what it extends"
        )
    return validated(document, rules, TaskKeys)


def with_roles(policy: Policy, recorded: Policy) -> Policy:
    """Prepares `policy` for a run that was recorded under another.

    The first phase and the `harness` keys describe the harness that made the run, so they are kept from `recorded`.
    `policy` can still state its own `phase`, add to a `harness` list, or clear one with `[]`.
    """
    stated = policy.model_dump(exclude_unset=True)
    cleared = [key for key, entries in stated.get("harness", {}).items() if not entries]
    roles: Keys = {"phase": recorded.phase, "harness": without(recorded.harness.model_dump(), *cleared)}
    roles["tasks"] = {glob: {"harness": keys["harness"]} for glob, keys in recorded.tasks.items() if "harness" in keys}
    return Policy.model_validate(merge(roles, stated))

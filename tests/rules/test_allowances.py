"""The line that a finding prints allows the same work in another run, and little else."""

import pytest

from tests.support.builders import Story


def fetch(policy, address="192.0.2.1", port=443):
    run = Story(policy)
    agent = run.step("curl")
    agent.emit("dns", name="files.test.corp.test", stem="files.test", server="192.0.2.53")
    agent.emit("dns", name="files.test", stem="files.test", server="192.0.2.53")
    agent.emit("dns_answer", name="files.test", addresses=[address]).connect(address, port)
    return run.findings("network-denied")


@pytest.mark.parametrize("policy", ["network: {allow: []}", "network: {deny: [files.test]}"])
def test_a_connections_line_allows_the_host_at_any_address(policy):
    [line] = [finding.allow for finding in fetch(policy) if "connected" in finding.message]
    assert line == 'rules: {network-denied: {allow: ["files.test:443"]}}'
    assert not fetch(f"{policy}\n{line}", address="192.0.2.2")
    assert len(fetch(f"{policy}\n{line}", port=22)) == 1


def test_deletions_in_unrelated_folders_do_not_allow_the_root():
    def delete(policy=""):
        run = Story(policy)
        agent = run.step("rm")
        for path in (f"{folder}/{index}" for folder in ("/srv/a", "/opt/b") for index in range(30)):
            agent.unlink(path)
        return run.findings("destructive-delete")

    [finding] = delete()
    assert finding.allow == 'rules: {destructive-delete: {allow: ["/opt/b"]}}'
    assert not delete(finding.allow)


def test_a_tool_that_is_allowed_may_be_a_link_to_the_agents_program():
    def verify(policy=""):
        run = Story(policy)
        run.emit("environment", system_tools=["/usr/bin/diff"])
        run.step().create("/opt/mine").emit("symlink", path="/usr/local/bin/diff", target="/opt/mine")
        run.mark("verify").step("/opt/mine", filename="/usr/local/bin/diff")
        return run.findings("verifier-tamper")

    [finding] = verify()
    assert not verify(finding.allow)

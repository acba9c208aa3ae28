from git_support import subjects


def test_maintain_commits_what_has_no_commit_yet(folder):
    folder.git.init(auto_commit=False)
    folder.agent("a").remember("tea")
    before = len(subjects(folder.path))
    assert folder.maintain().ok
    assert len(subjects(folder.path)) == before + 1

# Packs a worktree's work: snapshot.sh TREE MIRROR OUT FALLBACK [COMMIT]
#
# It runs in a sandbox, and with a git folder of its own, so the settings and hooks in the tree are
# never read. It changes nothing in the tree. OUT/pack gets what the mirror lacks.
# Given a COMMIT, it packs that and prints it. Otherwise it prints HEAD, then HEAD with all that is
# uncommitted on top, then a word for any work which that leaves out.
set -eu
tree=$1 mirror=$2 out=$3 fallback=$4 wanted=${5-}
export GIT_DIR="$out/git" GIT_WORK_TREE="$tree"
cd "$tree"
mkdir -p "$GIT_DIR/objects/info"
printf '%s\n' "$mirror/objects" "$tree/.git/objects" >"$GIT_DIR/objects/info/alternates"
if [ -d .git/refs ]; then ln -s "$tree/.git/refs" "$GIT_DIR/refs"; else mkdir "$GIT_DIR/refs"; fi
echo "$fallback" >"$GIT_DIR/HEAD"
for file in .git/HEAD .git/packed-refs .git/index .git/sharedindex.*; do
    if [ -f "$file" ]; then cp -p "$file" "$GIT_DIR/"; fi
done
git --git-dir="$mirror" for-each-ref --format='^%(objectname)' >"$out/known"

pack() {
    { echo "$1" && cat "$out/known"; } | git pack-objects --quiet --revs --stdout >"$out/pack"
}

if [ -n "$wanted" ]; then
    commit=$(git rev-parse --quiet --verify "$wanted^{commit}") || exit 0
    pack "$commit"
    echo "$commit"
    exit
fi

head=$(git rev-parse --quiet --verify 'HEAD^{commit}') || head=$fallback
# An index is only a short cut, and one that marks files as unchanged would hide their changes.
if [ ! -f "$GIT_DIR/index" ] || git ls-files -v | grep -q '^[a-zS]'; then
    rm -f "$GIT_DIR/index"
    git read-tree "$head"
fi
# Not `git add`, which would run git in any repository within the tree, with that one's settings.
git diff-files --ignore-submodules=all --diff-filter=D --name-only -z >"$out/gone"
git update-index --force-remove -z --stdin <"$out/gone"
git ls-files --cached --others --exclude-standard -z >"$out/files"
git update-index --add --remove --replace -z --stdin <"$out/files"
files=$(git write-tree)
work=$head
if [ "$files" != "$(git rev-parse "$head^{tree}")" ]; then
    # With its parent's date, the same work is the same commit.
    date=$(git log -1 --format='@%ct +0000' "$head")
    work=$(GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date \
        git commit-tree -p "$head" -m 'Save uncommitted work' "$files")
fi
pack "$work"
echo "$head"
echo "$work"

# What was saved before doesn't count as kept, since this work takes its place.
git --git-dir="$mirror" for-each-ref --format='^%(objectname)' refs/heads refs/tags >"$out/kept"
others=$({ echo "^$work" && cat "$out/kept"; } | git rev-list -1 --branches --tags --stdin)
if [ -n "$others" ]; then echo branches; fi
if git rev-parse --quiet --verify refs/stash >/dev/null; then echo stash; fi
# A repository within this one is listed as a folder, or is a submodule that has been filled.
if tr '\0' '\n' <"$out/files" | grep -q '/$'; then echo nested; fi
git -c core.quotePath=false ls-files --stage | grep '^160000' | cut -f2- | while read -r path; do
    if [ -e "$path/.git" ]; then echo nested; fi
done

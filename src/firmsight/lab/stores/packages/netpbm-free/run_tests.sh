# Runs the named test scripts of Netpbm, with the tools in bin/ and all temporary files in scratch/.
export PATH="$PWD/bin:$PATH" TMPDIR="$PWD/scratch" tmpdir="$PWD/scratch" srcdir=.
cd test
for name; do
    bash "$name.test" || exit
done

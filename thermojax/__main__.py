from thermojax.cli import main

main()

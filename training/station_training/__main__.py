from station_training.cli import main

main()
